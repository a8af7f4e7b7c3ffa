"""Makes the twin of one kernel: that kernel and its helpers, with checks. This runs in the front end's worker."""

import re
from collections.abc import Iterator
from pathlib import Path

from clinic.kernel.edits import TOKEN, Edit, applied
from clinic.kernel.libclang import clang
from clinic.kernel.syntax import span
from clinic.kernel.tree import Function, K, Node, Tree, reached_from
from clinic.sanitizer.expressions import Expressions
from clinic.sanitizer.model import CHECKS, SHADOWED, Fault, Flag, Instrumented, Mode, Refusal, Request
from clinic.sanitizer.origins import Origin, Origins, is_pointer
from clinic.sanitizer.padding import padding
from clinic.sanitizer.refusals import global_variables, refusal_of
from clinic.sanitizer.votes import votes
from clinic.sanitizer.writer import Writer

_MANY_SITES = 12
# This keeps Intel's CPU compiler from vectorizing, which for a twin is slow, gains nothing and sometimes crashes.
_NO_VECTORIZING = " __attribute__((vec_type_hint(float4))) "
_LIBRARY = Path(__file__).with_name("device.cl")
_DIRECTIVE = re.compile(r"(?m)^[ \t]*#.*")
_LASTING = re.compile(r"[ \t]*#[ \t]*pragma[ \t]+(OPENCL[ \t]+EXTENSION|pack)\b")  # past the end of its block
_LEADING_PRAGMAS = re.compile(r"(?:\s*#[ \t]*pragma[ \t]+(?:OPENCL|STDC|float_control|clang[ \t]+fp)\b.*\n)*")
_UNROLLING = re.compile(r"(?m)^[ \t]*#[ \t]*pragma[ \t]+unroll\b.*")
_LINKAGE = re.compile(
    r"\b(?:extern|static|(?:__)?kernel)\b|__attribute__\s*\(\(\s*\w*(?:work_group_size|vec_type_hint)\w*\s*\([^;{]*?\)\s*\)\)"
)
_HANDSHAKE = re.compile(r".*fence|atom\w*_(cmp)?xchg|atomic_(load|store|exchange|compare|flag|fetch).*")


def _top_level(tree: Tree, text: str, start: int) -> Iterator[tuple[Node, int, int]]:
    """Each function's declaration, with all of the text that is its own. One that is left out is not walked."""
    for cursor in tree.top_level:
        extent = clang.getCursorExtent(cursor)
        file, end = tree.position(clang.getRangeEnd(extent))
        if file is None and end > start:
            if cursor.kind == K.FUNCTION:
                yield Node(tree, cursor, K.FUNCTION, None, 0), start, end
            semicolon = cursor.kind != K.FUNCTION or text[end - 1] != "}"
            start = text.find(";", end) + 1 if semicolon and re.compile(r"[^{,=]*?;").match(text, end) else end


def _lasting_directives(function: str) -> str:
    """Those in a function's text that bear on what follows it: all before its body, and a few inside."""
    body = _DIRECTIVE.sub(lambda found: " " * len(found[0]), function).find("{")
    kept = (each[0] for each in _DIRECTIVE.finditer(function) if each.start() < body or _LASTING.match(each[0]))
    return "".join(f"\n{line}\n" for line in kept)


class _Twin:
    def __init__(self, tree: Tree, request: Request, kernel: Function) -> None:
        self.writer = writer = Writer(tree, request, reached_from([kernel]))
        self.kernel = kernel
        self.votes = votes(writer)
        self.expressions = Expressions(writer, has_votes=bool(self.votes))
        self.origins = self.expressions.origins
        self.pointers = [each for each in kernel.parameters if is_pointer(each)]
        self.locals = [each for each in kernel.index[K.VARIABLE] if each.type.space == "local"]
        for each in self.pointers + self.locals:
            self.origins.flow(each, Origin("", frozenset([self.origins.number(each)])))
        self.edits: list[Edit] = []
        for function in writer.functions:
            writer.function = function
            self.edits += dict.fromkeys(writer.edits(function.node.children[-1]))
        self.checks = self._possible_checks()
        self.local_granule = self._note_granules()

    def _possible_checks(self) -> frozenset[str]:
        """A write that is not seen would make later reads look wrong."""
        touches = self.expressions.memory.touches
        is_astray = any(t.is_write and t.space == "generic" and self.origins.may_be_lost(t.sources) for t in touches)
        if is_astray and self.writer.checks & SHADOWED:
            self.writer.gap(self.kernel.node, "races and unwritten memory, since it keeps generic pointers in memory")
        is_blind = is_astray or self.expressions.builtins.has_unseen_writes
        return self.writer.checks - SHADOWED if is_blind else self.writer.checks

    def _note_granules(self) -> int:
        """Gives that of local memory, which all its objects share."""
        objects, smallest, written = self.writer.objects, dict[int, int](), set[int]()
        for touch in self.expressions.memory.touches:
            for number in self.origins.objects_behind(touch.sources):
                if touch.space in (objects[number].space, "generic"):
                    smallest[number] = min(smallest.get(number, 16), touch.granule)
                    written.update([number] * touch.is_write)
        for number, granule in smallest.items():
            objects[number] = objects[number]._replace(granule=granule, is_written=number in written)
        return min((each.granule for each in objects if each.space == "local" and each.granule), default=16)

    def _parameters(self, function: Function) -> list[str]:
        if function is not self.kernel:
            pointers = (each for each in function.parameters if is_pointer(each))
            return [
                "private clinic_state *clinic",
                *(f"clinic_origin {Origins.parameter(function, p)}" for p in pointers),
            ]
        added = ["CLINIC_LAUNCH"]
        for each in self.pointers:
            added.append(f"ulong4 clinic_about_{each.name}")
            if self._has_written(each):
                added.append(f"global uchar *clinic_written_{each.name}")
        return added + [f"uint clinic_raw{position}" for position in self.expressions.images.samplers]

    def _has_written(self, pointer: Node) -> bool:
        return "uninitialised" in self.checks and pointer.type.inner_space != "local"

    def heading(self, function: Function, declaration: Node, start: int) -> Iterator[Edit]:
        """Of its definition or of a prototype."""
        text, name, depth = self.writer.source, declaration.span, 0
        if function is not self.kernel:
            lines = re.sub(r"(?m)^[ \t]*#.*", lambda found: "#" * len(found[0]), text[start : name.start])
            first = start + lines.rfind("#") + 1
            yield Edit(first, name.start, "\nstatic " + _LINKAGE.sub("", text[first : name.start]))
        elif not any("sub_group" in each for each in function.builtins):  # their size is the vectors' there
            yield Edit(name.start, name.start, _NO_VECTORIZING)
        opening = text.index("(", name.end)
        for token in TOKEN.finditer(text, opening):
            depth += (token[0] == "(") - (token[0] == ")")
            if not depth:
                kept = token.start() if function.parameters else opening + 1
                yield Edit(
                    kept, token.start(), ", " * bool(function.parameters) + ", ".join(self._parameters(function))
                )
                return

    def _registered(self, variable: Node, origin: str) -> str:
        return f" clinic->objects[{self.origins.number(variable)}] = {origin};" * self.origins.has_lost

    def openings(self) -> Iterator[Edit]:
        """The statements that each function starts with."""
        start = "local uint clinic_ballot[2]; " * bool(self.votes) + "clinic_state clinic_own; "
        start += "private clinic_state *clinic = &clinic_own; "
        start += (
            f"clinic_start(clinic, clinic_table, clinic_cells, clinic_launch, {'clinic_ballot' if self.votes else 0});"
        )
        for each in self.pointers:
            name, about = Origins.parameter(self.kernel, each), f"clinic_about_{each.name}"
            number, address = self.origins.number(each), f"clinic_address({each.name})"
            if each.type.inner_space == "local":
                origin = f"clinic_local(clinic, {address}, {about}.x, {number}, {about}.z)"
            else:
                written = f"clinic_written_{each.name}" if self._has_written(each) else "0"
                origin = f"clinic_argument({address}, {number}, {about}, {written}, clinic_cells)"
            start += f" clinic_origin {name} = {origin};{self._registered(each, name)}"
        self.writer.prologues[self.kernel].insert(0, start)
        for function, lines in self.writer.prologues.items():
            opening = span(function.node.children[-1])[0] + 1
            if pragmas := _LEADING_PRAGMAS.match(self.writer.source, opening):  # they must stay first
                opening = pragmas.end()
            yield Edit(opening, opening, " ".join(lines))
        self.writer.function = self.kernel
        for variable in (each for each in self.locals if each.parent):
            end = span(variable.parent or variable)[1]
            yield Edit(end, end, self._registered(variable, self.origins.of_variable(variable).text))

    def constants(self) -> tuple[str, int]:
        """With the number of cells that its local variables take."""
        values = {name.upper(): int(name in self.checks) for name in CHECKS}
        for group in (Flag, Mode, Fault):
            values |= {f"{group.__name__.upper()}_{each.name}": int(each) for each in group}
        cells, objects = 0, self.writer.objects
        for variable in self.locals:
            values[f"CELL_{self.origins.number(variable)}"] = cells
            cells += variable.type.size // self.local_granule + 1
        values |= {
            "IS_LARGE": int(len(self.expressions.memory.touches) > _MANY_SITES),
            "FAULTS": len(Fault),
            "GLOBALS": int(bool(global_variables(self.writer.tree))),
            "LOST": int(self.origins.has_lost),
            "KEEPS": int(self.origins.may_keep),
            "OBJECTS": 1 + len(self.pointers) + len(self.locals),
            "VOTES": int(bool(self.votes)),
            "HAS_LOCAL": int(any(each.space == "local" for each in objects)),
            "LOCAL_SHIFT": self.local_granule.bit_length() - 1,
        }
        return "".join(f"#define CLINIC_{name} {value}\n" for name, value in values.items()), cells


def instrument(tree: Tree, request: Request) -> Instrumented | Refusal:
    text = tree.unit.source.decode("latin-1")
    declarations = list(_top_level(tree, text, request.start))
    named = (clang.getCursorDefinition(node.cursor) for node, _, _ in declarations if node.name == request.kernel)
    kernel = next((tree.function(cursor) for cursor in named if cursor.kind == K.FUNCTION), None)
    reached = {each.node.cursor.declaration: each for each in reached_from([kernel])} if kernel else {}
    owners = [reached.get(clang.getCursorDefinition(node.cursor).declaration) for node, _, _ in declarations]
    unreached = [
        Edit(start, end, _lasting_directives(text[start:end]))
        for (_, start, end), owner in zip(declarations, owners, strict=True)
        if not owner and text[end - 1] == "}"
    ]
    refusal = refusal_of(tree, kernel, unreached)
    if refusal or not kernel:
        return refusal or Refusal("")
    twin = _Twin(tree, request, kernel)
    edits = [*twin.openings(), *twin.votes, *padding(twin.writer), *twin.edits, *unreached]
    for (node, start, _), owner in zip(declarations, owners, strict=True):
        edits += twin.heading(owner, node, start) if owner else ()
    constants, local_cells = twin.constants()
    writer, names = twin.writer, kernel.builtins
    has_atomics = any(name.startswith("atom") for name in names)
    source = applied(writer.source[request.start :], edits, request.start)
    if twin.checks & SHADOWED:  # unrolled, those checks take five times as long to compile
        source = _UNROLLING.sub("", source)
    return Instrumented(
        constants + _LIBRARY.read_text() + source,
        twin.checks,
        tuple(writer.sites),
        tuple(writer.objects),
        tuple(map(twin.origins.number, twin.pointers)),
        tuple(twin.expressions.images.samplers),
        local_cells,
        twin.local_granule,
        twin.expressions.memory.proofs.needs_group,
        bool(twin.votes),
        any("sub_group" in name or (has_atomics and _HANDSHAKE.fullmatch(name)) for name in names),
        frozenset(twin.expressions.builtins.unfenced),
        tuple((start, what) for what, start in writer.gaps.items()),
    )
