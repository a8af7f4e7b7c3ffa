"""Calls one driver through its dispatch table, as a loader would. Without a loader, no other driver comes with it.

Only a worker may use this.
"""

import ctypes
import re
from collections.abc import Callable
from ctypes import CFUNCTYPE, POINTER, byref, c_char_p, c_int32, c_size_t, c_uint32, c_void_p
from typing import Any

from clinic.api import codes
from clinic.api.queries import QUERIES

# Places in `cl_icd_dispatch`.
SLOTS = {
    "clGetPlatformInfo": 1,
    "clGetDeviceIDs": 2,
    "clGetDeviceInfo": 3,
    "clCreateContext": 4,
    "clCreateCommandQueue": 9,
    "clCreateBuffer": 14,
    "clReleaseMemObject": 18,
    "clCreateSampler": 22,
    "clReleaseSampler": 24,
    "clCreateProgramWithSource": 26,
    "clReleaseProgram": 29,
    "clBuildProgram": 30,
    "clGetProgramInfo": 32,
    "clGetProgramBuildInfo": 33,
    "clCreateKernel": 34,
    "clCreateKernelsInProgram": 35,
    "clReleaseKernel": 37,
    "clSetKernelArg": 38,
    "clGetKernelInfo": 39,
    "clGetKernelWorkGroupInfo": 40,
    "clFinish": 47,
    "clEnqueueReadBuffer": 48,
    "clEnqueueReadImage": 51,
    "clEnqueueNDRangeKernel": 59,
    "clCreateImage": 96,
}

_MOST_HANDLES = 256
_NAME_VERSION_SIZE = 68
_FLAGS = re.compile(r"_CONFIG$|_CAPABILITIES$|QUEUE_.*PROPERTIES$|_DOMAIN$|_VENDOR_ID$")
_TRUTHS = re.compile(r"_(SUPPORT|AVAILABLE|LITTLE|UNIFIED_MEMORY|USER_SYNC|PROGRESS)$")
_NAMED = {
    "CL_DEVICE_TYPE": {2: "CPU", 4: "GPU", 8: "accelerator", 16: "custom"},
    "CL_DEVICE_LOCAL_MEM_TYPE": {1: "local", 2: "global"},
    "CL_DEVICE_GLOBAL_MEM_CACHE_TYPE": {1: "read-only", 2: "read-write"},
}


class Refusal(Exception):
    def __init__(self, function: str, status: int) -> None:
        super().__init__(f"{codes.code_of(status).name} from {function}")


def _version(packed: int) -> str:
    return f"{packed >> 22}.{packed >> 12 & 0x3FF}.{packed & 0xFFF}"


def _text(data: bytes) -> str:
    return data.partition(b"\0")[0].decode(errors="replace").strip()


def _decoded(query: str, data: bytes) -> object:
    if QUERIES[query].size:
        number = int.from_bytes(data, "little")
        if query in _NAMED:
            return ", ".join(name for bit, name in _NAMED[query].items() if number & bit) or "none"
        if query.endswith("NUMERIC_VERSION"):
            return _version(number)
        return bool(number) if _TRUTHS.search(query) else hex(number) if _FLAGS.search(query) else number
    if query.endswith(("_WITH_VERSION", "_ALL_VERSIONS", "_FEATURES")):
        entries = (data[start : start + _NAME_VERSION_SIZE] for start in range(0, len(data), _NAME_VERSION_SIZE))
        return [f"{_text(entry[4:])} {_version(int.from_bytes(entry[:4], 'little'))}" for entry in entries]
    if query.endswith(("_SIZES", "_PROPERTIES", "_TYPE")):
        return [int.from_bytes(data[start : start + 8], "little") for start in range(0, len(data), 8)]
    return _text(data).split() if query.endswith("_EXTENSIONS") else _text(data)


def platforms_of(library: str) -> list[int] | None:
    """None if the library is no driver. Raises `OSError` if it does not load."""
    loaded = ctypes.CDLL(library)
    if not hasattr(loaded, "clGetExtensionFunctionAddress"):
        return None
    loaded.clGetExtensionFunctionAddress.restype = c_void_p
    address = loaded.clGetExtensionFunctionAddress(b"clIcdGetPlatformIDsKHR")
    if not address:
        return None
    handles, count = (c_size_t * _MOST_HANDLES)(), c_uint32()
    ask = CFUNCTYPE(c_int32, c_uint32, c_void_p, c_void_p)(address)
    is_found = not ask(0, None, byref(count)) and count.value and not ask(count.value, handles, None)
    return handles[: count.value] if is_found else []


class Platform:
    def __init__(self, handle: int) -> None:
        self.handle = handle
        self._table = ctypes.cast(handle, POINTER(POINTER(c_void_p)))[0]
        self._functions: dict[tuple[str, Any], Callable[..., int]] = {}

    def _invoke(self, function: str, result: Any, arguments: tuple[Any, ...]) -> int:
        """A number is passed as a whole word, which suits every parameter of the API."""
        if (function, result) not in self._functions:
            self._functions[function, result] = CFUNCTYPE(result)(self._table[SLOTS[function]])
        return self._functions[function, result](*(c_size_t(a) if isinstance(a, int) else a for a in arguments))

    def call(self, function: str, *arguments: Any) -> None:
        if status := self._invoke(function, c_int32, arguments):
            raise Refusal(function, status)

    def create(self, function: str, *arguments: Any) -> int:
        status = c_int32()
        handle = self._invoke(function, c_size_t, (*arguments, byref(status)))
        if status.value or not handle:
            raise Refusal(function, status.value)
        return handle

    def query(self, query: str, *subject: int) -> bytes:
        _, value, function, known, _ = QUERIES[query]
        size = c_size_t(known)
        if not known:
            self.call(function, *subject, value, 0, None, byref(size))
        answer = ctypes.create_string_buffer(size.value)
        if size.value:
            self.call(function, *subject, value, size.value, answer, None)
        return answer.raw

    def info(self, query: str, *subject: int) -> Any:
        """None if the driver does not answer."""
        try:
            return _decoded(query, self.query(query, *subject))
        except Refusal:
            return None

    def devices(self) -> list[int]:
        handles, count = (c_size_t * _MOST_HANDLES)(), c_uint32()
        try:
            self.call("clGetDeviceIDs", self.handle, 0xFFFFFFFF, _MOST_HANDLES, handles, byref(count))
        except Refusal:
            return []
        return handles[: count.value]

    def program(self, context: int, source: bytes) -> int:
        return self.create("clCreateProgramWithSource", context, 1, byref(c_char_p(source)), None)


def words(*values: int) -> Any:
    return (c_size_t * len(values))(*values)
