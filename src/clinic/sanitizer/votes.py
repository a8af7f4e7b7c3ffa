"""Makes a barrier that only a part of the group reaches into a report, not a hang.

At each branch that may lead some work-items past a barrier, the group votes. Once it has parted, barriers only report,
up to the end of the statement, where all meet again. For that, a jump out of such a statement first goes to its end,
and the group votes on whether it was taken.
"""

from collections import defaultdict
from collections.abc import Iterator

from clinic.kernel.edits import Edit
from clinic.kernel.libclang import clang
from clinic.kernel.syntax import LOOPS, Syntax, is_expression, span, value_type
from clinic.kernel.tree import Function, K, Node
from clinic.kernel.uniformity import scope_of
from clinic.sanitizer import rules
from clinic.sanitizer.builtins import BARRIERS
from clinic.sanitizer.memory import zero
from clinic.sanitizer.varying import Varying, condition_of, controls
from clinic.sanitizer.writer import Writer

_WAYS = {K.CONTINUE: 1, K.BREAK: 2, K.RETURN: 3}
_CHOICES = (K.IF, K.SWITCH, *LOOPS)


class Unsupported(Exception):
    pass


def waits(function: Function) -> bool:
    return not function.builtins.isdisjoint(BARRIERS)


def barrier_calls(function: Function) -> list[Node]:
    """Of barriers, and of helpers that reach one."""
    pairs = function.calls.items()
    return [call for call, to in pairs if (waits(to) if isinstance(to, Function) else to in BARRIERS)]


def start_of(statement: Node, source: str) -> int:
    """Before its `#pragma`, if it has one."""
    first = span(statement)[0]
    line = source.rfind("\n", 0, first) + 1
    return line if source[line : first + 1].lstrip().startswith("#") else first


def _insert(position: int, text: str) -> Edit:
    return Edit(position, position, text)


class _Voting:
    """Of one function."""

    def __init__(self, writer: Writer, syntax: Syntax, varying: Varying, function: Function) -> None:
        self._writer = writer
        self._syntax = syntax
        self._varying = varying
        self._function = function
        self._calls = barrier_calls(function)
        self._holding = {above for call in self._calls for above in call.ancestors()}
        self._jumps = [jump for kind in _WAYS for jump in function.index[kind] if self._skips(jump)]
        self._leaving: dict[Node, list[Node]] = defaultdict(list)  # the jumps out of each statement
        for jump in self._jumps:
            for above in jump.ancestors():
                if above is scope_of(jump):
                    break
                self._leaving[above].append(jump)
        self._voting: set[Node] = set()  # the statements with a vote inside
        self._type = function.node.tree.type(clang.getCursorResultType(function.node.cursor))
        self._result = " clinic_result" * (self._type.base != "void")

    def note_exits(self) -> None:
        """Outside the statements with votes, a barrier that is not met ends the function.

        PoCL copies all the code behind a barrier that can be skipped, so a few of those would take it minutes.
        """
        if self._result:
            self._writer.prologues[self._function].append(
                f"{value_type(self._type)}{self._result} = {zero(self._type)};"
            )
        for call in self._calls:
            if self._voting.isdisjoint(list(call.ancestors())[:-2]):
                self._writer.exits[call] = f"return{self._result};"

    def _skips(self, jump: Node) -> bool:
        if jump.kind != K.RETURN:
            return scope_of(jump) in self._holding
        is_repeated = any(above.kind in LOOPS and above in self._holding for above in jump.ancestors())
        return is_repeated or any(span(call)[0] >= span(jump)[1] for call in self._calls)

    def edits(self) -> list[Edit]:
        function, varying = self._function, self._varying
        doubtful = [above for call in self._calls for above, condition in controls(call) if varying.varies(condition)]
        jumps = [jump for jump in self._jumps + function.index[K.GOTO] if varying.is_controlled(jump, scope_of(jump))]
        if not function.body or not (doubtful or jumps):
            return []
        for node in [*doubtful, *function.index[K.GOTO], *self._holding, *self._jumps]:
            is_in_expression = node.kind in (*_CHOICES, *_WAYS) and any(map(is_expression, node.ancestors()))
            if is_in_expression or node.kind in (K.GOTO, K.SWITCH) or (node in doubtful and is_expression(node)):
                raise Unsupported(node)
        self._writer.prologues[function].append("uint clinic_way = 0;")
        return list(self._inside(function.body, None, is_open=True))

    def _inside(self, node: Node, label: str | None, *, is_open: bool) -> Iterator[Edit]:
        """`label` is where jumps go. While `is_open`, all of the group get here, or know that they have parted."""
        if node in self._jumps and label:
            yield from self._jump(node, label)
        elif node in self._holding or node in self._leaving:
            if node.kind in _CHOICES and is_open:
                yield from self._statement(node, label)
            elif not is_expression(node):
                for child in node.children:
                    yield from self._inside(child, label, is_open=is_open)

    def _jump(self, node: Node, label: str) -> Iterator[Edit]:
        start, end = self._syntax.whole(node)
        onward = f" clinic_way = {_WAYS[node.kind]}; goto {label}; }}"
        if node.children:
            yield Edit(start, start + len("return"), "{" + f"{self._result} =" * bool(self._result))
            yield _insert(end, onward)
        else:
            yield Edit(start, end, "{" + onward)

    def _vote(self, way: str, place: Node) -> str:
        self._voting.update(place.ancestors())
        return f"clinic_vote(clinic, {way}, {self._writer.site(place, 'branch')})"

    def _statement(self, node: Node, outer: str | None) -> Iterator[Edit]:
        writer, is_holding = self._writer, node in self._holding
        (start, end), label, was = self._syntax.whole(node), writer.name("end"), writer.name("was")
        if node.parent and node.parent.kind == K.ATTRIBUTED:
            start = start_of(node.parent, writer.source)
        yield _insert(start, f"{{ uint {was} = clinic->split;\n")
        condition = condition_of(node)
        for child in node.children:
            if child is condition and is_holding and self._varying.varies(child):
                opening, closing = self._vote("!!(\0)", child).split("\0")
                yield from (_insert(span(child)[0], opening), _insert(span(child)[1], closing))
            elif is_holding and node.kind in LOOPS and child is node.children[-(node.kind != K.DO)]:
                yield from self._round(child, label)
            else:
                yield from self._inside(child, label, is_open=is_holding)
        closing = f" {label}: clinic->split = {was};"
        if is_holding and node.kind in LOOPS:
            closing += f" if (clinic_way == {_WAYS[K.BREAK]}) clinic_way = 0;"
        if jumps := self._leaving.get(node):
            closing += (
                f" if ({self._vote('clinic_way', jumps[0])}) {f'goto {outer}' if outer else f'return{self._result}'};"
            )
        yield _insert(end, closing + " }")

    def _round(self, body: Node, after_loop: str) -> Iterator[Edit]:
        (start, end), label, was = self._syntax.whole(body), self._writer.name("end"), self._writer.name("was")
        yield _insert(start, f"{{ uint {was} = clinic->split;\n")
        yield from self._inside(body, label, is_open=True)
        closing = f" {label}: clinic->split = {was}; if (clinic_way == {_WAYS[K.CONTINUE]}) clinic_way = 0;"
        if jumps := [
            jump for jump in self._leaving.get(body, [body] * (body in self._jumps)) if jump.kind != K.CONTINUE
        ]:
            closing += f" if ({self._vote('clinic_way', jumps[0])}) goto {after_loop};"
        yield _insert(end, closing + " }")


def votes(writer: Writer) -> list[Edit]:
    """Nothing, if every barrier is sure to be reached by all."""
    if "barriers" not in writer.checks or not waits(writer.kernel):
        return []
    barriers = [call for each in writer.functions for call, callee in each.calls.items() if callee in BARRIERS]
    if ignored := [call for call in barriers if not writer.is_on(rules.BARRIER, call)]:
        if len(ignored) < len(barriers):
            writer.gap(ignored[0], "whether all reach its barriers, since a comment switches that off for one of them")
        return []
    syntax, varying = Syntax(writer.tree), Varying(writer.functions)
    votings = [_Voting(writer, syntax, varying, each) for each in writer.functions if waits(each)]
    try:
        edits = [edit for each in votings for edit in each.edits()]
    except Unsupported as unsupported:
        writer.gap(unsupported.args[0], "whether all reach its barriers, under a `switch`, a `goto` or an operator")
        return []
    for each in votings if edits else ():
        each.note_exits()
    return edits
