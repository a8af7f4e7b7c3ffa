"""Finds where a change has fixed what the build options decide, so that the source is right only for these options.

A rewrite sees the source with its macros expanded. It may therefore write `uchar` where the source says `srcT`.
"""

import re
from collections import Counter

from clinic.kernel.source.edits import tokens, without_comments
from clinic.kernel.source.options import words_of
from clinic.triager.reduce.pool import Candidate

_DIRECTIVE = re.compile(r"(?m)^[ \t]*#[ \t]*(\w+)((?:\\\r?\n|.)*)")
_GUARD = re.compile(r"#[ \t]*ifndef[ \t]+(\w+)\s+#[ \t]*define[ \t]+\1\s*$", re.MULTILINE)


def _configurable(program: Candidate) -> dict[str, list[list[str]]]:
    """Returns the bodies of the macros that `-D` or an `#if` decides, and of those that use such a macro."""
    found: dict[str, list[list[str]]] = {}
    for word in (each for each in words_of(program.options) if each.startswith("-D")):
        name, _, value = word[2:].partition("=")
        found[name.partition("(")[0]] = [tokens(value)]
    text, others = without_comments(program.text), dict[str, list[list[str]]]()
    are_guards: list[bool] = []  # for each `#if` that is open
    for directive in _DIRECTIVE.finditer(text):
        if directive[1].startswith("if"):
            are_guards.append(bool(_GUARD.match(text, text.index("#", directive.start()))))
        elif directive[1] == "endif":
            del are_guards[-1:]
        elif directive[1] == "define" and (words := tokens(directive[2])):
            (others if all(are_guards) else found).setdefault(words[0], []).append(words[1:])
    while users := [name for name, bodies in others.items() if any(w in found for body in bodies for w in body)]:
        found |= {name: [*found.get(name, ()), *others.pop(name)] for name in users}
    return found


def written_out_macros(original: Candidate, changed: str) -> list[str]:
    """Returns the configurable macros that the change has replaced by their value, or whose value it names anew."""
    before, after = Counter(tokens(original.text)), Counter(tokens(changed))
    macros = _configurable(original)

    def is_written_out(name: str) -> bool:
        values = (body[0] for body in macros[name] if len(body) == 1 and body[0].isidentifier())
        is_named = any(after[value] > before[value] and value not in macros for value in values)
        return after[name] < before[name] or (is_named and before[name] > 0)

    return list(filter(is_written_out, macros))
