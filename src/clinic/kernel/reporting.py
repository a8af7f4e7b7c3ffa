"""Turns the front end's flaws into findings in the user's files."""

import re
from collections.abc import Callable
from functools import lru_cache

from clinic.findings.model import Edit, Finding, Fix, Location, Related, Severity
from clinic.findings.rules import RULES
from clinic.findings.sources import shown_path
from clinic.kernel.model import Flaw, Repair, Span
from clinic.kernel.sources import File, Source

# Gives the source that a span of the unit's own text lies in, and the span's start there.
Locator = Callable[[Span], tuple[Source, int] | None]

_SUPPRESSION = re.compile(rb"(?://|/\*|#)\s*clinic:\s*(ignore|ignore-file)(?![\w-])(?:\[([^\]]*)\])?")


def severity(flaw: Flaw) -> Severity:
    return flaw.severity or RULES[flaw.rule].severity


class Reporter:
    def __init__(self, text: bytes, locate: Locator) -> None:
        self._own = File("", text)
        self._locate = locate
        self._header = lru_cache(maxsize=None)(lambda path: Source(File.read(path)))

    def _found(self, span: Span) -> tuple[Source, int, int] | None:
        found = self._locate(span) if span.file is None else (self._header(span.file), span.start)
        return (*found, found[1] + span.end - span.start) if found and found[0].text else None

    def location(self, span: Span) -> Location | None:
        found = self._found(span)
        return found[0].location(*found[1:]) if found else None

    def is_suppressed(self, flaw: Flaw) -> bool:
        """By a comment in its line, or alone in the line above: in the kernel's text, or in the host file's."""
        places = [(self._own, flaw.span.start)] if flaw.span.file is None else []
        if found := self._found(flaw.span):
            places.append((found[0].file, found[0].offset(found[1])))
        for file, offset in places:
            for comment in _SUPPRESSION.finditer(file.content) if b"clinic:" in file.content else ():
                line = file.line_at(comment.start())
                is_alone = file.line(line).lstrip().startswith(comment[0])
                applies = comment[1] == b"ignore-file" or file.line_at(offset) in (line, line + is_alone)
                if applies and (comment[2] is None or flaw.rule.encode() in re.split(rb"[\s,]+", comment[2])):
                    return True
        return False

    def _fix(self, repair: Repair) -> Fix | None:
        edits = []
        for span, replacement in repair.edits:
            found = self._found(span)
            if not found:
                return None
            source, start, end = found
            first, last = source.extent(start, end)
            old = source.file.content[first:last]
            # In a string, only what needs no escape is replaced, and only by what needs none.
            if old != source.text[start:end] or (source.is_embedded and re.search(r"[\"'\\\n]", replacement)):
                return None
            edits.append(Edit(shown_path(source.file.path), first, last, old.decode("latin-1"), replacement))
        return Fix(repair.description, repair.is_safe, edits)

    def finding(self, flaw: Flaw) -> Finding:
        rule = RULES[flaw.rule]
        related = ((self.location(span), message) for span, message in flaw.related)
        return Finding(
            rule.name,
            severity(flaw),
            rule.blame,
            flaw.message,
            flaw.help,
            rule.spec,
            location=self.location(flaw.span),
            related=[Related(location, message) for location, message in related if location],
            count=flaw.repeats,
            fix=self._fix(flaw.repair) if flaw.repair else None,
        )
