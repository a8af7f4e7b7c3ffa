"""Kernels: their real signatures, and what is bound to them."""

import ctypes
import re
from functools import cached_property
from typing import NamedTuple

from clinic.api import constants as cl
from clinic.api.types import Kind
from clinic.guard.layout import Binding, Bound
from clinic.host.builds import Examined, Parsed, Program
from clinic.host.memory import Memory
from clinic.host.objects import Device, Object
from clinic.kernel.model import Parameter, ParameterKind, Signature, Usage

_SIZES = {"char": 1, "short": 2, "half": 2, "int": 4, "float": 4, "long": 8, "double": 8}
_SPACES = {
    cl.KERNEL_ARG_ADDRESS_GLOBAL: "global",
    cl.KERNEL_ARG_ADDRESS_CONSTANT: "constant",
    cl.KERNEL_ARG_ADDRESS_LOCAL: "local",
}
_ACCESS = {
    cl.KERNEL_ARG_ACCESS_READ_ONLY: "read_only",
    cl.KERNEL_ARG_ACCESS_WRITE_ONLY: "write_only",
    cl.KERNEL_ARG_ACCESS_READ_WRITE: "read_write",
}
_OPAQUE: dict[str, ParameterKind] = {"sampler_t": "sampler", "queue_t": "queue"}


class Declared(NamedTuple):
    signature: Signature
    parsed: Parsed | None  # None if the driver told us


class Described(NamedTuple):
    """A kernel that has a source. This serves after the kernel is gone, too."""

    name: str
    signature: Signature
    examined: Examined

    def usage(self) -> Usage | None:
        """Waits for the front end."""
        return self.examined.usages().get(self.name)

    def describe(self, index: int) -> str:
        return _described(self.name, index, self.signature[index] if index < len(self.signature) else None)


def _described(name: str, index: int, parameter: Parameter | None) -> str:
    return f"argument {index} of `{name}`" + (f" (`{parameter}`)" if parameter else "")


def _builtin_size(type_name: str) -> int:
    found = re.fullmatch(r"u?([a-z]+?)(2|3|4|8|16)?", type_name)
    lanes = int(found[2] or 1) if found else 0
    return _SIZES.get(found[1], 0) * (4 if lanes == 3 else lanes) if found else 0


class Kernel(Object):
    @property
    def name(self) -> str:
        return self.process.fact((self.slot.digest, "name"), lambda: self.text("CL_KERNEL_FUNCTION_NAME"))

    @property
    def program(self) -> Program | None:
        return Program.with_id(self.process, self.slot.parent)

    @property
    def argument_count(self) -> int | None:
        return self.number("CL_KERNEL_NUM_ARGS") if self.info("CL_KERNEL_NUM_ARGS") else None

    @property
    def signature(self) -> Signature | None:
        declared = self._declared
        return declared.signature if declared else None

    def parameter(self, index: int) -> Parameter | None:
        signature = self.signature or ()
        return signature[index] if index < len(signature) else None

    def is_certain(self, index: int) -> bool:
        """Whether the driver's compiler must have seen this parameter as we did. Costly, so ask before accusing."""
        declared = self._declared
        if not declared or not declared.parsed:
            return bool(declared)
        unit, ours = declared.parsed.unit, declared.signature[index]
        theirs = self._told(index) if self._has_arg_info else None
        if theirs and theirs.kind != "value" and theirs.kind != ours.kind:
            return False
        if theirs and theirs.size and theirs.size != ours.size:
            return False
        return self.process.fact(
            (self.slot.digest, "settled"), lambda: self.process.front_end.is_settled(unit, self.name)
        )

    def describe(self, index: int) -> str:
        return _described(self.name, index, self.parameter(index))

    @cached_property
    def bindings(self) -> list[Binding]:
        """One for each parameter."""
        count = self.argument_count or 0
        kept = min(count, self.slot.binding_count)
        data = self.process.channel.read(self.slot.bindings, kept * ctypes.sizeof(Binding)) if kept else b""
        if data is None:  # another thread has just released the kernel
            return []
        return [*(Binding * kept).from_buffer_copy(data), *(Binding(Bound.NOTHING) for _ in range(count - kept))]

    @cached_property
    def memories(self) -> list[tuple[int, Memory]]:
        """The memory objects that are bound to it, each with its parameter's index."""
        bound = (
            (index, Memory.with_id(self.process, binding.id))
            for index, binding in enumerate(self.bindings)
            if binding.id
        )
        return [
            (index, memory) for index, memory in bound if memory and memory.kind == Kind.MEMORY and not memory.is_dead
        ]

    def has_twice(self, memory: Memory) -> bool:
        return sum(each.id == memory.id for _, each in self.memories) > 1

    @property
    def parsed(self) -> Parsed | None:
        """Its source, if there is one."""
        return self._declared.parsed if self._declared else None

    @property
    def examined(self) -> Examined | None:
        return self.parsed.examined if self.parsed else None

    @property
    def described(self) -> Described | None:
        """The driver is asked nothing about one that has been released."""
        declared = self.process.known((self.slot.digest, "declared")) if self.is_dead else self._declared
        name = self.process.known((self.slot.digest, "name")) if self.is_dead else declared and self.name
        examined = declared.parsed.examined if declared and declared.parsed else None
        return Described(name, declared.signature, examined) if declared and name and examined else None

    def group_limit(self, device: Device) -> int:
        return self.number("CL_KERNEL_WORK_GROUP_SIZE", device.handle)

    @cached_property
    def _declared(self) -> Declared | None:
        return self.process.fact((self.slot.digest, "declared"), self._find_declaration)

    def _find_declaration(self) -> Declared | None:
        program, count = self.program, self.argument_count
        if count is None or (program and program.origin == "clCreateProgramWithBuiltInKernels"):
            return None
        found = {
            signature: parsed
            for parsed in (program.build.parsed if program else ())
            if (signature := (parsed.signatures.result() or {}).get(self.name)) is not None
        }
        if len(found) == 1 and len(next(iter(found))) == count:
            return Declared(*found.popitem())
        if count and self._has_arg_info:
            return Declared(tuple(self._told(index) for index in range(count)), None)
        return None

    @property
    def _has_arg_info(self) -> bool:
        context = self.context
        if not context or any(device.platform_version < (1, 2) for device in context.devices):
            return False
        return bool(self.text("CL_KERNEL_ARG_TYPE_NAME", 0))

    def _told(self, index: int) -> Parameter:
        """Drivers do not see through typedefs, so a type that we do not know is a value of unknown size."""
        name, type_name = self.text("CL_KERNEL_ARG_NAME", index), self.text("CL_KERNEL_ARG_TYPE_NAME", index)
        space = _SPACES.get(self.number("CL_KERNEL_ARG_ADDRESS_QUALIFIER", index))
        access = _ACCESS.get(self.number("CL_KERNEL_ARG_ACCESS_QUALIFIER", index), "")
        if access and re.fullmatch(r"image\w+_t", type_name):
            return Parameter(name, f"{access} {type_name}", "image", base=type_name, access=access)
        if space and type_name.endswith("*"):
            spelled = f"{space} {type_name[:-1].strip()} *"
            return Parameter(name, spelled, "local" if space == "local" else "buffer")
        if space or access:
            return Parameter(name, type_name, "value")
        return Parameter(name, type_name, _OPAQUE.get(type_name, "value"), _builtin_size(type_name), type_name)
