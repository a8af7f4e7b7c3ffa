"""What a project has settled for its files. `clinic.project` reads that from `clinic.toml`."""

import os
from pathlib import Path
from typing import NamedTuple


class Scope(NamedTuple):
    """Settings for some of a project's files."""

    match: tuple[str, ...] = ()  # patterns, as in `.gitignore`
    options: str = ""
    ignore: tuple[str, ...] = ()
    without: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()


class Project(NamedTuple):
    """One without a `file` settles nothing."""

    file: Path | None = None
    select: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    options: str = ""
    without: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    checks: tuple[str, ...] = ()
    baseline: Path | None = None
    exclude: tuple[str, ...] = ()
    paths: tuple[Scope, ...] = ()

    def _matches(self, patterns: tuple[str, ...], path: str) -> bool:
        if not (patterns and self.file):
            return False
        from pathspec import GitIgnoreSpec

        whole = Path(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
        is_inside = whole.is_relative_to(self.file.parent)
        return is_inside and GitIgnoreSpec.from_lines(patterns).match_file(whole.relative_to(self.file.parent))

    def excludes(self, path: str) -> bool:
        """Also through a link to it."""
        return any(self._matches(self.exclude, each) for each in (path, os.path.realpath(path)))

    def scope(self, path: str) -> Scope:
        """All that holds for one file. Later targets replace earlier ones, and the rest adds up."""
        own = Scope((), self.options, self.ignore, self.without, self.targets)
        for each in self.paths:
            if self._matches(each.match, path):
                options = f"{own.options} {each.options}".strip()
                added = own.ignore + each.ignore, own.without + each.without
                own = Scope((), options, *added, each.targets or own.targets)
        return own
