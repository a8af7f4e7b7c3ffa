"""The user's `--command` as a report may quote it: without the macros and folders that the failure does not need."""

import re
import shlex
from collections.abc import Callable

from clinic.targets.model import Compiler
from clinic.targets.offline import CommandCompiler

_PRIVATE = re.compile(r"-[DUI]|-i(?:system|quote|dirafter|nclude|macros)")
_FOLDER = re.compile(r"(-I|-i(?:system|quote|dirafter)) ?(?!/usr/| ).*")


def _arguments(words: list[str]) -> list[tuple[str, ...]]:
    """An option and its value are one."""
    rest = iter(words)
    return [(word, next(rest, "")) if _PRIVATE.fullmatch(word) else (word,) for word in rest]


def shared_command(compiler: CommandCompiler, still_fails: Callable[[Compiler], bool]) -> CommandCompiler:
    """A folder that is needed becomes the current one, unless it is the system's."""

    def command(arguments: list[tuple[str, ...]]) -> CommandCompiler:
        return CommandCompiler(shlex.join(word for each in arguments for word in each), compiler.settings)

    kept = _arguments(compiler.words)
    private = [each for each in kept if _PRIVATE.match(each[0]) and "{}" not in "".join(each)]
    for dropped in [private] * (len(private) > 1) + [[each] for each in private]:
        fewer = [each for each in kept if each not in dropped]
        if fewer != kept and still_fails(command(fewer)):
            kept = fewer
    return command([(f"{found[1]}.",) if (found := _FOLDER.match(" ".join(each))) else each for each in kept])
