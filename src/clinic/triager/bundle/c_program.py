"""The C code that the reproducers of a crash and of a miscompile have in common."""

import os
import re
from string import Template

from clinic.api import constants as cl
from clinic.api.images import IMAGE_TYPES
from clinic.kernel.source.edits import encoded
from clinic.launch.model import ImageArgument, SamplerArgument
from clinic.targets import quirks
from clinic.targets.driver_compiler import DriverCompiler
from clinic.targets.model import Compiler

_FUNCTIONS = Template(r"""static void check(cl_int status, const char *stage) {
    if (status) fprintf(stderr, "%s failed with %d\n", stage, status), exit($failed);
}

/* Returns a device of the first platform that has the text in its "NAME, VERSION", or NULL. */
static cl_device_id find_device(const char *text, cl_uint index) {
    cl_platform_id platforms[32];
    cl_device_id devices[32];
    cl_uint count = 0, found;
    clGetPlatformIDs(32, platforms, &count);
    for (cl_uint i = 0; i < count && i < 32; i++) {
        char name[2048] = "";
        clGetPlatformInfo(platforms[i], CL_PLATFORM_NAME, 1000, name, NULL);
        clGetPlatformInfo(platforms[i], CL_PLATFORM_VERSION, 1000, name + strlen(strcat(name, ", ")), NULL);
        if (strstr(name, text) && !clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, 32, devices, &found) && found)
            return devices[index < found && index < 32 ? index : 0];
    }
    return NULL;
}

static cl_int build(cl_program program, cl_device_id device, const char *options) {
    static char text[1 << 16];
    cl_int status = clBuildProgram(program, 1, &device, options, NULL, NULL);
    if (status && !clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, sizeof text, text, NULL))
        fputs(text, stderr);
    return status;
}""")
_ESCAPES = {b"\n": "\\n", b'"': '\\"', b"\\": "\\\\", b"?": "\\?"}


def literal(text: str | bytes) -> str:
    """Returns a C string literal. A question mark is escaped only where it could make a trigraph."""
    data = os.fsencode(text)

    def escaped(found: re.Match[bytes]) -> bytes:
        return _ESCAPES.get(found[0], f"\\{found[0][0]:03o}").encode()

    return '"' + re.sub(rb'[^ -~]|["\\]|(?<=\?)\?', escaped, data).decode() + '"'


def source_literal(text: str) -> str:
    """Returns a kernel's source as indented string literals, one for each line."""
    return "\n".join(f"    {literal(line)}" for line in encoded(text).splitlines(keepends=True)) or '    ""'


def device_functions(failed: int) -> str:
    """Returns `check`, `find_device` and `build`. `failed` is the exit status after a call that fails."""
    return _FUNCTIONS.substitute(failed=failed)


def environment_statements(compiler: Compiler) -> str:
    """Returns the statements that turn the drivers' caches off and give the target its devices."""
    variables = quirks.NO_CACHES | (compiler.enabling if isinstance(compiler, DriverCompiler) else {})
    return "\n".join(f"    setenv({literal(name)}, {literal(value)}, 0);" for name, value in variables.items())


def image_description(image: ImageArgument, buffer: str = "") -> tuple[str, str]:
    """Returns the format and the descriptor for `clCreateImage`. `buffer` is the `cl_mem` that has its pixels."""
    axes = zip(IMAGE_TYPES[image.image_type].axes, image.sides, strict=True)
    members = [f".image_type = {cl.enum_name(image.image_type)}", *(f".{axis.field} = {side}" for axis, side in axes)]
    if image.row_pitch:
        members.append(f".image_row_pitch = {image.row_pitch}")
    if buffer:
        members.append(f".buffer = {buffer}")
    image_format = f"&(cl_image_format){{{image.format.order_name}, {image.format.type_name}}}"
    return image_format, f"&(cl_image_desc){{{', '.join(members)}}}"


def sampler_modes(sampler: SamplerArgument) -> tuple[str, str, str]:
    """Returns the three properties for `clCreateSampler`."""
    is_normalised, addressing, filtering = sampler
    return "CL_TRUE" if is_normalised else "CL_FALSE", cl.enum_name(addressing), cl.enum_name(filtering)
