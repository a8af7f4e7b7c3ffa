"""Makes a source and options from someone else safe to give to a compiler: they can name no file, and load no code."""

import re

from clinic.errors import ClinicError
from clinic.kernel.edits import encoded, tokens, without_comments
from clinic.kernel.model import Dialect, Unit
from clinic.kernel.options import is_harmless, joined, words_of
from clinic.kernel.preprocess import preprocessed
from clinic.triager.lab import Program

_TRIGRAPHS = {"??=": "#", "??/": "\\"}
_READING = re.compile(r"(?:#|%:)\s*(?:include|include_next|import|embed)\b.*")
_REACHING_OUT = {"asm", "__asm", "__asm__", "__has_include", "__has_include_next", "__has_embed"}
_PRAGMA = re.compile(
    r"pragma\s+(?:clang|GCC)\s+(?:__debug|dependency|module)|_Pragma\s*\((?!\s*\"(?:unroll|OPENCL)[^\"]*\"\s*\))"
)


def _as_compilers_read(text: str) -> str:
    for trigraph, meaning in _TRIGRAPHS.items():
        text = text.replace(trigraph, meaning)
    return without_comments(re.sub(r"\\[ \t\f\v]*\n", "", re.sub(r"\r\n?", "\n", text)))


def _checked(text: str, options: str) -> str:
    """An include becomes an error, which does no harm in a branch that is not taken."""
    read = _as_compilers_read(text)
    if _READING.search(read) or "??" in text or "\r" in text.replace("\r\n", ""):
        text = read = _READING.sub("#error Clinic reads no file for a bundle without --trust", read)
    if found := _REACHING_OUT.intersection(re.findall(r"\w+", f"{read} {options}")) or _PRAGMA.findall(
        f"{read} {options}"
    ):
        raise ClinicError(
            f"the bundle's source has `{min(found)}`, which can reach other files; if you trust it, add `--trust`"
        )
    return text


def made_safe(program: Program) -> tuple[Program, list[str]]:
    """Also gives the options that were left out. Raises `ClinicError` if the source cannot be made safe."""
    words = words_of(program.options)
    options = joined(word for word in words if is_harmless(word))
    text = _checked(program.text, options)
    if (
        "##" in tokens(_as_compilers_read(text) + " " + options) or "%:%:" in text + options
    ):  # pasting can spell anything
        expanded = preprocessed(Unit(encoded(text), options, "/", Dialect()))
        if expanded is None or re.search(
            r"(?:#|%:)(?!\s*pragma\b)", " ".join(t for t in tokens(expanded) if t[0] not in "\"'").replace("% :", "%:")
        ):
            raise ClinicError("the bundle's macros could not be expanded safely; if you trust it, add `--trust`")
        text, options = _checked(expanded, ""), Program("", options).without_options("-[DU]").options
    return Program(text, options), [word for word in words if not is_harmless(word)]
