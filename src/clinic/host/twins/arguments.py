"""What the program has set for each kernel, kept whole so that it can be set for the twin."""

import bisect
from typing import NamedTuple

from clinic.guard.channel import words
from clinic.guard.layout import SCRATCH
from clinic.host.call import Site
from clinic.host.held import HeldCall
from clinic.host.twins.driver import Driver


class Argument(NamedTuple):
    size: int
    value: bytes | None  # None for local memory, and for NULL
    site: Site
    identity: int = 0  # of the object that it is
    pointer: int | None = None  # into shared virtual memory

    @property
    def number(self) -> int:
        return int.from_bytes(self.value or b"", "little")


class Allocation(NamedTuple):
    start: int
    size: int
    flags: int
    site: Site


class Arguments:
    def __init__(self) -> None:
        self.of_kernels: dict[int, dict[int, Argument]] = {}
        self.extras: dict[int, dict[int, bytes]] = {}  # from `clSetKernelExecInfo`
        self.has_svm = False
        self._allocations: list[Allocation] = []

    def before(self, call: HeldCall) -> None:
        kernel, read = call.record.ids[0], call.process.channel.read
        if call.name == "clSetKernelArg":
            value = read(call["arg_value"], call["arg_size"]) if call["arg_value"] else None
            given = Argument(call["arg_size"], value, call.site, call.record.ids[1])
            self.of_kernels.setdefault(kernel, {})[call["arg_index"]] = given
        elif call.name == "clSetKernelArgSVMPointer":
            self.of_kernels.setdefault(kernel, {})[call["arg_index"]] = Argument(
                8, None, call.site, 0, call["arg_value"]
            )
            self.has_svm = True
        elif call.name == "clSetKernelExecInfo":
            self.extras.setdefault(kernel, {})[call["param_name"]] = (
                read(call["param_value"], call["param_value_size"]) or b""
            )
            self.has_svm = True
        elif call.name in ("clSVMFree", "clEnqueueSVMFree"):
            listed = call.get("svm_pointers") and read(call["svm_pointers"], 8 * call["num_svm_pointers"])
            freed = {call.get("svm_pointer"), *words(listed or b"")}
            self._allocations = [each for each in self._allocations if each.start not in freed]

    def after(self, call: HeldCall) -> None:
        if call.name == "clSVMAlloc" and call.record.result:
            bisect.insort(self._allocations, Allocation(call.record.result, call["size"], call["flags"], call.site))
            self.has_svm = True
        elif call.name == "clCloneKernel" and call.record.result:
            clone, source = call.process.channel.find([call.record.result])[0], call.record.ids[0]
            self.of_kernels[clone] = dict(self.of_kernels.get(source, {}))
            self.extras[clone] = dict(self.extras.get(source, {}))

    def forget(self, kernel: int) -> None:
        self.of_kernels.pop(kernel, None)
        self.extras.pop(kernel, None)

    def allocation_at(self, pointer: int) -> Allocation | None:
        index = bisect.bisect(self._allocations, pointer, key=lambda each: each.start)
        found = self._allocations[index - 1] if index else None
        return found if found and pointer < found.start + found.size else None

    def set_for(self, twin: int, kernel: int, driver: Driver) -> None:
        for index, given in self.of_kernels.get(kernel, {}).items():
            if given.pointer is not None:
                driver.call("clSetKernelArgSVMPointer", twin, index, given.pointer)
            elif given.value is None:
                driver.call("clSetKernelArg", twin, index, given.size, 0)
            else:
                driver.set(twin, index, given.value)
        for name, value in self.extras.get(kernel, {}).items():
            driver.call("clSetKernelExecInfo", twin, name, len(value), SCRATCH, scratch=value)
