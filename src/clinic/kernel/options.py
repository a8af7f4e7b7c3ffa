"""Turns the options of `clBuildProgram` into clang's."""

import json
import re
import shlex
from collections.abc import Iterable

from clinic.errors import ClinicError
from clinic.kernel.model import Unit

_WITH_VALUE = ("-D", "-U", "-I")
LANGUAGES = ("CL1.0", "CL1.1", "CL1.2", "CL2.0", "CL3.0", "CL3.1", "CLC++", "CLC++1.0", "CLC++2021")
_SHAPING = ("-cl-fast-relaxed-math", "-cl-finite-math-only", "-cl-single-precision-constant")
_PORTABLE = re.compile(
    r"-[DU]\w+(\([\w,]*\))?(=[^\s\"'\\]*)?|-cl-std=[\w.+]+|-cl-[A-Za-z0-9-]+(=\d+)?|-w|-Werror|-g|-O[0-3]", re.ASCII
)
_READING = re.compile(r"(-I|-D\w+(\([\w, ]*\))?=)(?!.*\s[\"'\\]*[-@]\S)[^\0\r\n]+")  # some drivers split at any blank


def is_harmless(word: str, *, may_read: bool = False) -> bool:
    """It can make no compiler load code or write a file."""
    return bool(_PORTABLE.fullmatch(word) or (may_read and _READING.fullmatch(word)))


def checked_language(options: str) -> None:
    words_of(options)
    if language(options) not in LANGUAGES:
        raise ClinicError(f"there is no `-cl-std={language(options)}`; there are {', '.join(LANGUAGES)}")


def checked_lacks(names: Iterable[str]) -> None:
    for name in names:
        if not re.fullmatch(r"(cl|__opencl_c)_\w+", name):
            raise ClinicError(f"`{name}` is no extension or feature, as `cl_khr_fp64` and `__opencl_c_pipes` are")


def language(options: str) -> str:
    """The value of `-cl-std`."""
    return ["CL1.2", *re.findall(r"(?<!\S)-cl-std=(\S+)", options)][-1].upper()


def language_version(options: str) -> tuple[int, int]:
    """Of OpenCL C. C++ for OpenCL counts as the version that it is built on."""
    name = language(options)
    if "++" in name:
        return (3, 0) if "2021" in name else (2, 0)
    found = re.fullmatch(r"CL(\d)(?:\.(\d))?", name)
    return (int(found[1]), int(found[2] or 0)) if found else (1, 2)


def words_of(options: str) -> list[str]:
    """One for each option: `-D X` is `-DX`. Raises `ClinicError` if they cannot be read."""
    try:
        words = iter(shlex.split(options))
    except ValueError as error:
        raise ClinicError(f"cannot read the options `{options}`: {str(error).lower()}") from error
    return [word + next(words, "") if word in _WITH_VALUE else word for word in words]


def joined(words: Iterable[str]) -> str:
    """Drivers know only double quotes, if any."""
    quoted = (
        word[:2] + json.dumps(word[2:], ensure_ascii=False) if re.search(r"""[\s"'\\]""", word) else word
        for word in words
    )
    return " ".join(quoted)


def clang_arguments(unit: Unit) -> list[str]:
    """Only options that shape the source are passed on, so none can load code or write a file."""
    version, _, extensions, without = unit.dialect
    major, minor = version or language_version(unit.options)
    offered = ["+all"] if extensions is None else ["-all", *(f"+{name}" for name in extensions)]
    standard = language(unit.options).replace("CL3.1", "CL3.0")  # clang 22 does not know 3.1
    arguments = [
        *("-x", "clcpp" if "++" in standard else "cl", f"-cl-std={standard}", "-nostdlibinc"),
        f"--target=spir{'64' * (unit.dialect.address_bits == 64)}",
        f"-working-directory={unit.directory}",
        *("-Xclang", "-cl-ext=" + ",".join([*offered, *(f"-{name}" for name in without)])),
        f"-D__OPENCL_VERSION__={100 * major + 10 * minor}",
        *(f"-D{name}=1" for name in extensions or () if name.startswith("cl_")),
        *(f"-D__undef_{name}" for name in without),  # how clang's own header is told
    ]
    if language(unit.options) == "CL3.1":
        arguments += ["-U__OPENCL_C_VERSION__", "-D__OPENCL_C_VERSION__=310", "-DCL_VERSION_3_1=310"]
    for word in words_of(unit.options):
        if word.startswith(_WITH_VALUE):
            arguments += [word[:2], word[2:]]
        elif word in _SHAPING:
            arguments.append(word)
    return [*arguments, "-I", "."]


def tested_macros(text: str, unit: Unit) -> set[str]:
    """Macros that conditionals test, whose names are the implementation's, and that the device has not told us of."""
    text = re.sub(r"\\\r?\n", "", text)
    tested = " ".join(re.findall(r"#[ \t]*(?:if|elif)\w*(.*)", text))
    guards = re.findall(r"#[ \t]*ifndef[ \t]+(\w+)\s+#[ \t]*define[ \t]+\1\s*$", text, re.MULTILINE)
    reserved = re.findall(r"\b(?:_|cl_|cles_|CLK?_|POCL_|FP_FAST_|LLVM_)\w+", tested)
    return set(reserved) - {*guards, *(unit.dialect.extensions or ()), *re.findall(r"-D\s*(\w+)", unit.options)}
