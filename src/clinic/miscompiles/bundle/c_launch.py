"""Writes the C code that creates a launch's objects, sets its arguments and reads its results."""

from collections.abc import Sequence

from clinic.api import constants as cl
from clinic.errors import ClinicError
from clinic.kernel.parameters import TypeLayout
from clinic.launch.elements import element_array
from clinic.launch.model import (
    BufferArgument,
    ImageArgument,
    LaunchArgument,
    LaunchSpec,
    LocalArgument,
    NullArgument,
    SamplerArgument,
    SvmArgument,
    ValueArgument,
)
from clinic.miscompiles.bundle.c_data import WIDTH, definition, identifier
from clinic.triager.bundle.bundle import anonymous
from clinic.triager.bundle.c_program import image_description, sampler_modes

_ACCESS = {cl.MEM_READ_ONLY: "CL_MEM_READ_ONLY", cl.MEM_WRITE_ONLY: "CL_MEM_WRITE_ONLY"}
_NO_WAIT = "0, NULL, NULL"  # the last three arguments of an enqueue call


def _access(flags: int) -> str:
    return next((name for flag, name in _ACCESS.items() if flags & flag), "CL_MEM_READ_WRITE")


def _statement(start: str, arguments: Sequence[str]) -> str:
    """Returns a call, on as many lines as it needs in a function's body."""
    lines = [f"{start}({arguments[0]}"]
    for argument in arguments[1:]:
        if len(f"    {lines[-1]}, {argument});") <= WIDTH:
            lines[-1] += f", {argument}"
        else:
            lines[-1:] = f"{lines[-1]},", f"    {argument}"
    return "\n    ".join(lines) + ");"


class LaunchCode:
    """The parts of a program for one launch. Each name from the kernel gets a suffix, so that it clashes with none."""

    def __init__(self, spec: LaunchSpec, types: Sequence[TypeLayout | None]) -> None:
        self.data: list[str] = []  # static variables
        self.before: list[str] = []  # statements before the launch
        self.reads: list[str] = []
        self.releases: list[str] = []
        self._spec, self._types = spec, types
        self._names: list[str] = []  # of the arguments
        self._storages: dict[int, tuple[str, str]] = {}  # the name of each, and the statement that reads it
        self._results: set[int] = set()
        for index, (parameter, argument) in enumerate(spec.arguments.items()):
            name = identifier(anonymous(parameter))
            self._names.append(f"{name}_{index}" if name in self._names else name)
            self._set(index, argument)

    def result(self, storage: int, offset: int) -> str:
        """Has the storage read after the launch, and returns the address of a byte of it."""
        name, read = self._storages[storage]
        if storage not in self._results:
            self._results.add(storage)
            self.reads += f"static unsigned char {name}_result[sizeof {name}_data];", f"CHECK({read});"
        return f"{name}_result + {offset}"

    def _create(self, type_: str, variable: str, function: str, *arguments: str) -> str:
        self.before.append(_statement(f"{type_} {variable} = {function}", (*arguments, "&status")))
        self.before.append(f'check(status, "{function}");')
        self.releases.insert(0, f"clRelease{'Sampler' if type_ == 'cl_sampler' else 'MemObject'}({variable});")
        return variable

    def _define(self, index: int, storage: int, read: str) -> str:
        """Defines a storage's data with the name and the type of an argument. `{0}` in `read` is that name."""
        name, array = self._names[index], element_array(self._spec, index, self._types[index])
        size, _, content, _ = self._spec.storages[storage]
        element = array.element if array and array.start % array.element.size == 0 else None
        self.data.append(definition(f"{name}_data", element, content[:] if content else bytes(size), is_array=True))
        self._storages[storage] = name, read.format(name)
        return name

    def _copying(self, storage: int) -> str:
        return f"{_access(self._spec.storages[storage].flags)} | CL_MEM_COPY_HOST_PTR"

    def _buffer(self, index: int, storage: int) -> str:
        if storage not in self._storages:
            read = f"clEnqueueReadBuffer(queue, {{0}}_buffer, CL_TRUE, 0, sizeof {{0}}_data, {{0}}_result, {_NO_WAIT})"
            name = self._define(index, storage, read)
            flags, data = self._copying(storage), f"{name}_data"
            self._create("cl_mem", f"{name}_buffer", "clCreateBuffer", "context", flags, f"sizeof {data}", data)
        return f"{self._storages[storage][0]}_buffer"

    def _sub_buffer(self, index: int, part: BufferArgument) -> str:
        parent, region = self._buffer(index, part.storage), f"&(cl_buffer_region){{{part.offset}, {part.size}}}"
        flags = _access((part.sub_buffer_flags or 0) | self._spec.storages[part.storage].flags)
        arguments = parent, flags, "CL_BUFFER_CREATE_TYPE_REGION", region
        return self._create("cl_mem", f"{self._names[index]}_part", "clCreateSubBuffer", *arguments)

    def _image(self, index: int, image: ImageArgument) -> str:
        storage, variable = image.storage, f"{self._names[index]}_image"
        size, flags, _, _ = self._spec.storages[storage]
        is_shared = any(each != image for each in self._spec.arguments_in(storage).values())
        if is_shared or image.image_type == cl.MEM_OBJECT_IMAGE1D_BUFFER or image.offset or image.row_pitch:
            part = BufferArgument(storage, image.offset, size - image.offset)
            buffer = self._sub_buffer(index, part) if image.offset else self._buffer(index, storage)
            arguments = _access(flags), *image_description(image, buffer), "NULL"
            return self._create("cl_mem", variable, "clCreateImage", "context", *arguments)
        if storage not in self._storages:
            region = ", ".join(map(str, (*image.sides, 1, 1)[:3]))
            box = f"(size_t[3]){{{{0}}}}, (size_t[3]){{{{{region}}}}}"
            read = f"clEnqueueReadImage(queue, {{0}}_image, CL_TRUE, {box}, 0, 0, {{0}}_result, {_NO_WAIT})"
            arguments = self._copying(storage), *image_description(image), f"{self._define(index, storage, read)}_data"
            self._create("cl_mem", variable, "clCreateImage", "context", *arguments)
        return f"{self._storages[storage][0]}_image"

    def _svm(self, index: int, storage: int) -> str:
        if storage not in self._storages:
            read = f"clEnqueueSVMMemcpy(queue, CL_TRUE, {{0}}_result, {{0}}_svm, sizeof {{0}}_data, {_NO_WAIT})"
            name = self._define(index, storage, read)
            self.before += (
                f"char *{name}_svm = clSVMAlloc(context, CL_MEM_READ_WRITE, sizeof {name}_data, 0);",
                f'check({name}_svm ? CL_SUCCESS : CL_OUT_OF_RESOURCES, "clSVMAlloc");',
                f"CHECK(clEnqueueSVMMemcpy(queue, CL_TRUE, {name}_svm, {name}_data, sizeof {name}_data, {_NO_WAIT}));",
            )
            self.releases.insert(0, f"clSVMFree(context, {name}_svm);")
        return f"{self._storages[storage][0]}_svm"

    def _size_and_value(self, index: int, argument: LaunchArgument) -> str:
        """Returns the last two arguments of `clSetKernelArg`."""
        name = self._names[index]
        match argument:
            case LocalArgument(size):
                return f"{size}, NULL"
            case NullArgument():
                return "sizeof(cl_mem), &(cl_mem){NULL}"
            case ValueArgument(data):
                variable = f"{name}_value"
                self.data.append(definition(variable, self._types[index], data, is_array=False))
            case BufferArgument(storage, _, _, None):
                variable = self._buffer(index, storage)
            case BufferArgument():
                variable = self._sub_buffer(index, argument)
            case ImageArgument():
                variable = self._image(index, argument)
            case SamplerArgument():
                modes = sampler_modes(argument)
                variable = self._create("cl_sampler", f"{name}_sampler", "clCreateSampler", "context", *modes)
            case _:
                raise ClinicError(f"the argument `{name}` cannot be created again")
        return f"sizeof {variable}, &{variable}"

    def _set(self, index: int, argument: LaunchArgument) -> None:
        if isinstance(argument, SvmArgument) and argument.storage is not None:
            call = (
                f"clSetKernelArgSVMPointer(kernel, {index}, {self._svm(index, argument.storage)} + {argument.offset})"
            )
        else:
            call = f"clSetKernelArg(kernel, {index}, {self._size_and_value(index, argument)})"
        self.before.append(f"CHECK({call});")
