"""Follows the values that a process gives its kernels, so that the trace can show them at each launch."""

import re
from functools import lru_cache
from typing import NamedTuple

from clinic.host.state.call import Call
from clinic.host.state.kernels import KernelDeclaration
from clinic.host.state.process import Process
from clinic.kernel.parameters import MemberLayout, Parameter, TypeLayout
from clinic.launch.numbers import BY_NAME, Scalar

_WORD = 8


class NamedValue(NamedTuple):
    name: str
    text: str


def _builtin_layout(type_name: str) -> TypeLayout | None:
    found = re.fullmatch(r"([a-z]+)(2|3|4|8|16)?", type_name.replace("unsigned ", "u"))
    if not found or not (scalar := BY_NAME.get(found[1])):
        return None
    lane = TypeLayout("float" if scalar.is_float else "unsigned" if scalar.is_unsigned else "signed", scalar.size, "")
    if not (lanes := int(found[2] or 0)):
        return lane
    return TypeLayout("vector", lane.size * (4 if lanes == 3 else lanes), "", (MemberLayout("", 0, lane),), lanes)


@lru_cache(maxsize=1024)
def _text(data: bytes, layout: TypeLayout) -> str:
    """`data` starts with the value, and may lack its end. What has no known type is shown as bytes."""
    if layout.kind == "struct" and data:
        members = (f"{each.name} = {_text(data[each.offset :], each.element)}" for each in layout.members)
        return f"{{{', '.join(members)}}}"
    if layout.kind in ("vector", "array") and (item := layout.members[0].element).size:
        starts = range(0, min(layout.length * item.size, len(data)), item.size)
        items = [_text(data[start:], item) for start in starts] + (["…"] if len(starts) < layout.length else [])
        return f"({', '.join(items)})" if layout.kind == "vector" else f"{{{', '.join(items)}}}"
    own = data[: layout.size]
    if layout.kind in ("float", "signed", "unsigned") and len(own) == layout.size <= _WORD:
        scalar = Scalar(layout.size, layout.kind == "float", layout.kind == "unsigned")
        return scalar.shown(scalar.from_bits(int.from_bytes(own, "little")))
    return (f"bytes {own.hex(' ', -4)}" if own else "") + ("…" if len(own) < layout.size else "")


class ScalarArguments:
    """It must be given all of a process's calls, in order."""

    def __init__(self, process: Process) -> None:
        self._process = process
        self._values: dict[int, dict[int, NamedValue]] = {}  # by the kernel's id, and the argument's index
        self._clones: dict[int, dict[int, NamedValue]] = {}  # the same by the handle, until a call shows the id

    def _values_of(self, call: Call, name: str) -> dict[int, NamedValue]:
        identity = call.record.ids[call.function.by_name[name].id_slot]
        if identity not in self._values:
            self._values[identity] = self._clones.pop(call[name], {})
        return self._values[identity]

    def _declaration(self, state_hash: int, index: int) -> tuple[Parameter | None, TypeLayout | None]:
        declared: KernelDeclaration | None = self._process.known((state_hash, "declared"))
        if not declared or index >= len(declared.signature):
            return None, None
        parameter = declared.signature[index]
        if parameter.kind != "value" or (layout := _builtin_layout(parameter.base)):
            return parameter, layout if parameter.kind == "value" else None
        examined = declared.parsed.examined if declared.parsed else None
        usage = examined.usages().get(self._process.known((state_hash, "name"))) if examined else None
        return parameter, usage.data[index].element if usage and index in usage.data else None

    def record(self, call: Call, state_hash: int) -> NamedValue | None:
        """Gives the value that a call has set, unless that is an object or memory. `state_hash` is its kernel's."""
        if call.status or not call.name.startswith(("clSetKernelArg", "clCloneKernel", "clReleaseKernel")):
            return None
        if call.name == "clCloneKernel":
            self._clones[call.record.result] = dict(self._values_of(call, "source_kernel"))
            return None
        values = self._values_of(call, "kernel")  # so that a clone that is released unused leaves nothing to its handle
        if call.name == "clReleaseKernel":
            return None
        index, size = call["arg_index"], call.get("arg_size")
        parameter, layout = self._declaration(state_hash, index)
        if not size or not call["arg_value"] or (parameter.kind != "value" if parameter else call.record.ids[1]):
            values.pop(index, None)
            return None
        if not layout or layout.size != size:
            layout = TypeLayout("opaque", size, "")
        name = parameter.name if parameter and parameter.name else f"argument {index}"
        values[index] = NamedValue(name, _text(bytes(call.record.words)[_WORD:][:size], layout))
        return values[index]

    def of(self, call: Call) -> dict[str, str]:
        """Gives the values of a launch's arguments, by their names."""
        values = self._values_of(call, "kernel") if "kernel" in call else {}
        return dict(values[index] for index in sorted(values))
