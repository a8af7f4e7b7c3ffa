"""Turns the options of `clBuildProgram` into clang's."""

import re
import shlex

from clinic.kernel.model import Unit

_WITH_VALUE = ("-D", "-U", "-I")
_HARMLESS = ("-cl-fast-relaxed-math", "-cl-finite-math-only", "-cl-single-precision-constant")


def language(options: str) -> str:
    """The value of `-cl-std`."""
    return ["CL1.2", *re.findall(r"(?<!\S)-cl-std=(\S+)", options)][-1].upper()


def clang_arguments(unit: Unit) -> list[str]:
    """Only options that shape the source are passed on, so none can load code or write a file.

    Raises `ValueError` if a quotation is left open.
    """
    major, minor = unit.dialect.version
    standard = language(unit.options).replace("CL3.1", "CL3.0")  # clang 22 does not know 3.1
    arguments = [
        *("-x", "clcpp" if "++" in standard else "cl", f"-cl-std={standard}", "-w"),
        f"--target=spir{'64' * (unit.dialect.address_bits == 64)}",
        f"-working-directory={unit.directory}",
        *("-Xclang", f"-cl-ext={',+'.join(['-all', *unit.dialect.extensions])}"),
        f"-D__OPENCL_VERSION__={100 * major + 10 * minor}",
        *(f"-D{name}=1" for name in unit.dialect.extensions if name.startswith("cl_")),
    ]
    words = iter(shlex.split(unit.options))
    for word in words:
        if word.startswith(_WITH_VALUE):
            arguments += [word[:2], word[2:] or next(words, "")]
        elif word in _HARMLESS:
            arguments.append(word)
    return [*arguments, "-I", "."]
