"""The build options that are tried if no rewrite helps."""

import re
from collections.abc import Iterator

from clinic.kernel.source.options import WRITTEN_OPTION, language, language_version
from clinic.triager.reduce.pool import Candidate

_RELAXATIONS = r"-cl-(fast-relaxed-math|unsafe-math|finite-math|mad-enable|no-signed|denorms)"
_OPTION_MACROS = (
    r"\b__(OPENCL_C_VERSION|FAST_RELAXED_MATH|FAST_MATH|FINITE_MATH_ONLY|OPTIMIZE|NO_INLINE)__|__opencl_c_\w+"
)
_LANGUAGES = ("CL1.2", "CL2.0", "CL3.0")


def other_options(options: str) -> Iterator[tuple[str, str]]:
    """Yields other build options to try, each with its description, the cheapest first."""
    words = WRITTEN_OPTION.findall(options)
    for version in (each for each in _LANGUAGES if each != language(options)):
        kept = [word for word in words if not word.startswith("-cl-std=")]
        yield " ".join([*kept, f"-cl-std={version}"]), f"build with `-cl-std={version}`"
    for word in (each for each in words if re.match(_RELAXATIONS, each)):
        yield " ".join(each for each in words if each != word), f"build without `{word}`, which may be slower"
    yield " ".join([*words, "-cl-opt-disable"]), "build with `-cl-opt-disable`, which makes every kernel slower"


def caveat_of_options(original: Candidate, options: str) -> str:
    """Returns a way in which these options may change the program that no run would show, or ""."""
    if (language_version(original.options) >= (2, 0)) != (language_version(options) >= (2, 0)):
        return "that language has other rules for the local sizes of a launch"
    if found := re.search(_OPTION_MACROS, f"{original.text} {options}"):
        return f"the source uses `{found[0]}`, whose value may depend on the options"
    return ""
