"""Applies the kernel rules to one tree."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from clinic.kernel import rules
from clinic.kernel.configurations import with_safety_checked
from clinic.kernel.model import Flaw, Span, Usage
from clinic.kernel.rule import CHECKS, EXPLANATIONS, Diagnostic
from clinic.kernel.rules.incomplete import NOT_CHECKED, missing_definitions
from clinic.kernel.tree import DEEPEST, ERROR, TooDeep, Tree
from clinic.kernel.usage import usages

__all__ = ["examine", "rules"]

_TOKEN = re.compile(rb"\w+|\S|")
_SYNTAX = re.compile(r"expected |extraneous |unexpected ")
_MOST_RELATED = 4


def _span(tree: Tree, start: Any, end: Any = None) -> Span:
    file = tree.file_named(start.file.name) if start.file else ""
    token = _TOKEN.match(tree.content(file), start.offset)
    is_whole = end is not None and end.file and end.offset > start.offset
    return Span(file, start.offset, end.offset if is_whole else token.end() if token else start.offset)


def _diagnostics(tree: Tree) -> Iterator[Diagnostic]:
    for each in tree.parsed.diagnostics:
        ranges = [_span(tree, part.start, part.end) for part in each.ranges]
        notes = [(_span(tree, note.location), note.spelling) for note in each.children]
        if not each.spelling.startswith("too many errors"):
            span = _span(tree, each.location)
            yield Diagnostic(tree, span, each.spelling, each.severity >= ERROR, each.option, ranges, notes)


def _explained(diagnostic: Diagnostic) -> Flaw | None:
    text = diagnostic.message if diagnostic.is_error else f"{diagnostic.option} {diagnostic.message}"
    for rule, pattern, explain in EXPLANATIONS:
        is_for_it = (rule.severity == "error") == diagnostic.is_error
        if is_for_it and (found := pattern.search(text)) and (flaw := explain(diagnostic, found)):
            return flaw._replace(rule=rule.name)
    return None


def _follows(earlier: Diagnostic, later: Diagnostic) -> bool:
    """Whether an error is likely to go away with an earlier one."""
    if earlier.span.file != later.span.file:
        return False
    between = earlier.tree.content(earlier.span.file)[earlier.span.start : later.span.start]
    # After a syntax error clang only guesses, up to the end of the function.
    return not re.search(rb"[\r\n]}" if _SYNTAX.match(earlier.message) else rb"[;{}]", between)


def _folded(flaws: Iterable[Flaw], is_alike_everywhere: Callable[[Flaw], object]) -> list[Flaw]:
    """One unknown name, or one habit, draws the same message wherever it is used."""
    kept: dict[object, Flaw] = {}
    for flaw in flaws:
        key = flaw.message if is_alike_everywhere(flaw) else (flaw.span, flaw.message)
        first = kept.setdefault(key, flaw)
        if first.span != flaw.span:
            related = (*first.related, (flaw.span, "and here"))[:_MOST_RELATED]
            kept[key] = first._replace(repeats=first.repeats + 1, related=related)
    return list(kept.values())


def _compile_errors(errors: list[Diagnostic]) -> list[Flaw]:
    roots = errors[:1]
    for error in errors[1:]:
        roots += [error] * (not _follows(roots[-1], error))
    flaws = filter(None, map(_explained, roots))
    return _folded(flaws, lambda flaw: re.search("undeclared|unknown type|a keyword|needs OpenCL", flaw.message))


def _flaws(tree: Tree, wanted: frozenset[str]) -> list[Flaw]:
    diagnostics = list(_diagnostics(tree))
    errors = [diagnostic for diagnostic in diagnostics if diagnostic.is_error]
    if deep := next((error for error in errors if "nesting level exceeded" in error.message), None):
        return [Flaw(deep.span, "brackets are nested more than 256 deep", rule=NOT_CHECKED.name)]
    try:
        if not tree.unit.has_failed and (missing := missing_definitions(tree, errors)):
            return [missing]
        if errors:
            return [flaw._replace(is_refusal=True) for flaw in _compile_errors(errors)]
        flaws = _folded(filter(None, map(_explained, diagnostics)), lambda flaw: flaw.rule == "compiler-extension")
        for rule, check in CHECKS:
            if rule.name in wanted:
                flaws += (flaw._replace(rule=rule.name) for flaw in check(tree))
    except TooDeep:
        return [Flaw(Span(None, 0, 0), f"the code is nested more than {DEEPEST} deep", rule=NOT_CHECKED.name)]
    return list({(flaw.rule, flaw.span, flaw.message): flaw for flaw in flaws}.values())


def examine(tree: Tree, wanted: frozenset[str]) -> list[Flaw]:
    return with_safety_checked(tree, _flaws(tree, wanted))


def examine_with_usages(tree: Tree, wanted: frozenset[str]) -> tuple[list[Flaw], dict[str, Usage]]:
    flaws = examine(tree, wanted)
    return flaws, {} if any(flaw.rule == NOT_CHECKED.name for flaw in flaws) else usages(tree)
