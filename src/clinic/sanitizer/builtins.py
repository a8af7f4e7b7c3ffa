"""Checks for the built-in functions that are given pointers, and for those that order a group."""

import re

from clinic.kernel.tree import K, Node
from clinic.sanitizer import lvalues
from clinic.sanitizer.lvalues import is_address, stripped
from clinic.sanitizer.memory import SHARED, Access, Memory
from clinic.sanitizer.model import OF_MEMORY, Mode
from clinic.sanitizer.origins import Origins
from clinic.sanitizer.writer import Writer

BARRIERS = ("barrier", "work_group_barrier")
_VECTOR = re.compile(r"v(load|store)(a?)(_half)?(\d*)(?:_rt[enpz])?")
_ATOMIC = re.compile(r"atom(?:ic)?_(?!work_item_fence)(\w+?)(?:_explicit)?")
_WITH_OUTPUT = ("fract", "frexp", "lgamma_r", "modf", "remquo", "sincos")
_UNTOUCHING = ("printf", "prefetch", "to_global", "to_local", "to_private", "get_fence")
_BOTH = "CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE"
_FENCES = {"local": 1, "global": 2}


class Builtins:
    def __init__(self, writer: Writer, origins: Origins, memory: Memory) -> None:
        self._writer = writer
        self._origins = origins
        self._memory = memory
        self.unfenced: set[str] = set()
        self.has_unseen_writes = False

    def call(self, node: Node, name: str) -> str | None:
        writer = self._writer
        if name in BARRIERS:
            return self._barrier(node, name)
        if not writer.checks & OF_MEMORY:
            return None
        if self._memory.has_shadows and name == "wait_group_events":
            return f"({{ {writer.within(node)}; barrier({_BOTH}); clinic_tick(clinic, {_BOTH}); }})"
        if self._memory.has_shadows and name.startswith("work_group_"):
            return f"(clinic_tick(clinic, {_BOTH}), {writer.within(node)})"
        pointers = [each for each in node.arguments if is_address(each.type)]
        if not pointers or name in _UNTOUCHING:
            return None
        if found := _VECTOR.fullmatch(name):
            return self._vector(node, name, found)
        if found := _ATOMIC.fullmatch(name):
            return self._atomic(node, name, found[1])
        if name in _WITH_OUTPUT:
            return self._with_output(node, name)
        if name.startswith("async_work_group_") and name.endswith("_copy"):
            return self._copy(node, name)
        if any(stripped(each).type.inner_space in SHARED for each in pointers):
            writer.gap(node, f"what `{name}` does with memory")
            self.has_unseen_writes = True
        return None

    def _barrier(self, node: Node, name: str) -> str:
        """The shadows are in global memory, so that must be fenced too."""
        writer, fences = self._writer, self._writer.name("fences")
        known, *rest = node.arguments
        self.unfenced.update(space for space, bit in _FENCES.items() if not (known.constant or 0) & bit)
        given = fences if known.constant is None else writer.text(known)
        arguments = ", ".join([_BOTH if self._memory.has_shadows else given, *map(writer.text, rest)])
        meets = f"clinic_meets(clinic, {writer.site(node, 'barrier', what=name)})"
        head = f"uint {fences} = {writer.text(known)};"
        otherwise = writer.exits.get(node, ";")
        call = f"{{ {name}({arguments}); clinic_pad }}"
        return f"({{ {head} if ({meets}) {call} else {otherwise} clinic_tick(clinic, {fences}); }})"

    def _access(self, node: Node, argument: Node, pointer: str, mode: Mode, name: str, **facts: int) -> Access:
        """Of what a pointer among the arguments leads to."""
        own = stripped(argument) if is_address(stripped(argument).type) else argument
        inner = own.type.inner
        facts = {"size": lvalues.size_in_use(inner), "alignment": inner.alignment} | facts
        return self._memory.access(
            node,
            pointer,
            self._origins.of(own),
            own.type.inner_space,
            mode | Mode.BUILT_IN,
            size=facts["size"],
            alignment=facts["alignment"],
            what=name,
        )

    def _lets(self, arguments: list[Node]) -> tuple[str, list[str]]:
        """Evaluates arguments once, and gives their names. Constants stay, since some must be."""
        texts = [self._writer.text(each) for each in arguments]
        names = [
            text if each.constant is not None else self._writer.name("x")
            for each, text in zip(arguments, texts, strict=True)
        ]
        return "".join(f"clinic_let {n} = ({t}); " for n, t in zip(names, texts, strict=True) if n != t), names

    def _guarded(self, node: Node, head: str, access: Access, before: str, call: str, after: str) -> str:
        if node.type.base == "void":
            return f"({{ {head} if ({access.may}) {{ {before} {call}; {after} }} }})"
        result = self._writer.name("v")
        head += f" {node.type.base} {result} = 0;"
        return f"({{ {head} if ({access.may}) {{ {before} {result} = {call}; {after} }} {result}; }})"

    def _vector(self, node: Node, name: str, found: re.Match[str]) -> str:
        writer, (*others, pointer), is_store = self._writer, node.arguments, found[1] == "store"
        lanes, scalar = int(found[4] or 1), 2 if found[3] else pointer.type.inner.size
        stride = 4 if found[2] and lanes == 3 else lanes
        head, (*data, offset) = self._lets(others)
        cast = f"(__{stripped(pointer).type.inner_space} half *)" * bool(found[3])  # compilers take any pointer there
        access = self._access(
            node,
            pointer,
            f"{cast}({writer.text(pointer)}) + (size_t)({offset}) * {stride}",
            Mode.WRITE if is_store else Mode.READ,
            name,
            size=lanes * scalar,
            alignment=scalar * (stride if found[2] else 1),
        )
        call = f"{name}({', '.join([*data, '0', access.pointer])})"
        if not is_store or not access.is_shadowed:
            return self._guarded(node, head + access.head, access, access.read * (not is_store), call, "")
        old, new, space = writer.name("old"), writer.name("v"), stripped(pointer).type.inner_space
        kind = "ushort" if found[3] else pointer.type.inner.base
        before = f"{kind} {old}[{stride}], {new}[{stride}] __attribute__((aligned(32))); "
        before += "".join(f"{old}[{n}] = ((__{space} {kind} *){access.pointer})[{n}]; " for n in range(lanes))
        before += f"{name}({data[0]}, 0, (private {pointer.type.inner.base} *){new});"
        return self._guarded(node, head + access.head, access, before, call, access.write(old, new))

    def _atomic(self, node: Node, name: str, operation: str) -> str:
        pointer, *others = node.arguments
        reads = not re.fullmatch(r"store|init|xchg|exchange|flag_clear", operation)
        mode = Mode.ATOMIC | Mode.READ * reads | Mode.WRITE * (operation != "load")
        access = self._access(node, pointer, f"({self._writer.text(pointer)})", mode, name)
        head, names = self._lets(others)
        call = f"{name}({', '.join([access.pointer, *names])})"
        # It counts as written before the operation, so that whoever sees the result sees that too.
        before = access.read * reads + access.write() * (operation != "load")
        return self._guarded(node, access.head + head, access, before, call, "")

    def _with_output(self, node: Node, name: str) -> str | None:
        *others, pointer = node.arguments
        place = stripped(pointer)
        is_private = place.kind == K.UNARY and place.operator == "&" and place.type.inner_space == "private"
        if is_private and self._memory.proofs.is_inside(place.children[0]):
            return None
        head, names = self._lets(others)
        access = self._access(node, pointer, f"({self._writer.text(pointer)})", Mode.WRITE | Mode.VAGUE, name)
        call = f"{name}({', '.join([*names, access.pointer])})"
        return self._guarded(node, head + access.head, access, "", call, access.write())

    def _copy(self, node: Node, name: str) -> str:
        """The group's first work-item stands for the copy. One that would go outside copies nothing."""
        writer, (target, source, *numbers, event) = self._writer, node.arguments
        count, stride, at = writer.name("count"), writer.name("stride"), writer.name("at")
        head = (
            f"size_t {count} = {writer.text(numbers[0])}, {stride} = {writer.text(numbers[1]) if numbers[1:] else 1}; "
        )
        pointers, marks, element = list[str](), "", target.type.inner.size
        for argument, mode in ((source, Mode.READ), (target, Mode.WRITE | Mode.VAGUE)):
            access = self._access(node, argument, f"({writer.text(argument)})", mode, name, size=element)
            step = stride if argument.type.inner_space == "global" else "1"
            length = f"(({count} - 1) * {step} + 1) * {element}"
            may = access.may.replace(f"{access.address}, {element},", f"{access.address}, {length},")
            head += f"{access.head} if ({count} && !{may}) {count} = 0; "
            pointers.insert(0, access.pointer)
            marks = access._replace(address=f"clinic_address({access.pointer} + {at} * {step})").write()
        head += (
            f"for (size_t {at} = 0; (uint)clinic->item + 1 == clinic->first && {at} < {count}; {at}++) {{ {marks} }}"
        )
        arguments = [*pointers, count, *[stride] * len(numbers[1:]), writer.text(event)]
        return f"({{ {head} {name}({', '.join(arguments)}); }})"
