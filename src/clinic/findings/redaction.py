"""Takes the user's include folders, macro definitions and unchanged code out of text that is meant to be sent on."""

import difflib
import itertools
import re
from collections.abc import Iterator

_VALUE = r"""(?:\\"[^"]*\\"|"[^"\n]*"(?![\w-])|'[^'\n]*'(?![\w-])|\\.|[^\s`"'])+"""
_INCLUDE = re.compile(
    rf"(?<![\w-])(-I(?![A-Z_\d]+\b(?![/.]))|-i(?:system|quote|dirafter|nclude|macros)\b)[ =]?{_VALUE}"
)
_DEFINITION = re.compile(rf"""(?<![\w-])(-[DU](?!BL_)) ?(?=[\\"']*[A-Za-z_]){_VALUE}""")
_HEADER = r"[^\s/:]+\.(?:h|hh|hpp|hxx|cuh|clh|inc|inl)\b"
_FOLDER = re.compile(
    rf"(?m)(?:^/[^:\n]*|(?<![^\s\"'`(<=])[^\s:\"'`(<=]*)(?=/{_HEADER})"  # in a log, a line starts with a whole path
    r"|(?<![^\s\"'`(<=])(?:/|~|\.\.)[^\s:\"'`]*(?=/[^\s/:]+\.o?cl\b)"
)
_OPTIONS_ARGUMENT = re.compile(r'"\s*-(?:\\.|[^"\\\n])*"')
_SEVERAL_OPTIONS = re.compile(r"`[^`]*(?<![\w-])-[A-Za-z][^`]*\s-[^`]*`")
_SUGGESTED_OPTIONS = re.compile(r"""--options=(?:'[^']*'|"[^"]*"|[^\s`])+""")
_QUOTED = re.compile(r"""["'#]|//|/\*""")
_COMMENT = re.compile(r"""("(?:\\.|[^"\\\n])*")|//.*|/\*(?s:.*?)(?:\*/|\Z)""")


def without_folders(text: str) -> str:
    return _FOLDER.sub("…", _INCLUDE.sub(r"\1…", text))


def redacted_log(text: str) -> str:
    return without_folders(_DEFINITION.sub(r"\1…", text))


def redacted_calls(text: str) -> str:
    return redacted_log(_OPTIONS_ARGUMENT.sub('"…"', text))


def redacted_message(text: str) -> str:
    """A definition that a message names alone is what the message is about."""
    spans = re.sub(r"`[^`]*`", lambda span: redacted_log(span[0]) if _SEVERAL_OPTIONS.match(span[0]) else span[0], text)
    return without_folders(_SUGGESTED_OPTIONS.sub("--options=…", spans))


def masked_code(line: str) -> str:
    """A program has its options in strings. The columns stay as they are."""
    if not (quote := _QUOTED.search(line)):
        return line
    rest = line[quote.start() :]
    for pattern in (_INCLUDE, _DEFINITION):
        rest = pattern.sub(lambda found: found[1].ljust(len(found[0]), "*"), rest)
    return line[: quote.start()] + _FOLDER.sub(lambda found: "*" * len(found[0]), rest)


def _statements(lines: list[str], sign: str) -> list[str]:
    code = _COMMENT.sub(lambda found: found[1] or "", "\n".join(line[1:] for line in lines if line.startswith(sign)))
    parts = re.findall(r"""(?:"(?:\\.|[^"\\\n])*"|\([^()\n]*\)|[^;{}\n])*[;{}]?""", code)
    return [masked_code(part.strip()) for part in parts if part.strip()]


def _changes(patch: str) -> Iterator[str]:
    lines = re.sub(r"(?m)^--- .*\n\+\+\+ .*\n(?=@@)|^\\ .*\n", "", patch).replace("\r", "\n ").split("\n")
    for is_changed, group in itertools.groupby(filter(str.strip, lines), lambda line: line.startswith(("-", "+"))):
        hunk = list(group) if is_changed else []
        old, new = _statements(hunk, "-"), _statements(hunk, "+")
        for tag, first, last, new_first, new_last in difflib.SequenceMatcher(None, old, new, False).get_opcodes():
            if tag != "equal":
                yield from (f"- {each}" for each in old[first:last])
                yield from (f"+ {each}" for each in new[new_first:new_last])


def changed_statements(patch: str) -> str:
    """A patch without its file names, context and comments. Lines would not do: a whole kernel may be on one."""
    return "\n".join(_changes(patch))
