"""Hands a verified workaround to later runs with `--heal`."""

import datetime
import os
from pathlib import Path

from clinic.comparer.comparison import Workspace
from clinic.kernel.source.edits import encoded
from clinic.miscompiles.model import Miscompile
from clinic.miscompiles.workaround.search import VerifiedWorkaround
from clinic.triager.workaround.remembered import RememberedWorkaround, driver_of, remember, source_digest


def remember_workaround(found: VerifiedWorkaround, miscompile: Miscompile, workspace: Workspace) -> list[Path]:
    """Stores an entry for each build that the workaround was verified for, and returns their files.

    There are none if it is only `built`, or if the program is linked, since `--heal` would not apply it. Raises
    `ClinicError`, with a clause, if they cannot be written.
    """
    workaround, paths = found.workaround, []
    for original, changed, source, is_whole in found.builds if workaround.verified != "built" else ():
        entry = RememberedWorkaround(
            source_digest(source.text, encoded(original.text), (text for _, text in source.header_files)),
            original.options,
            *driver_of(miscompile.faulty.target.about()),
            kernel=miscompile.launch.spec.kernel,
            original=original.text,
            changed=changed.text,
            changed_options=changed.options,
            description=workaround.description,
            evidence=workaround.evidence,
            fault=miscompile.cause.findings[0].message,
            recording=os.path.abspath(workspace.recording.path),
            date=datetime.datetime.now().astimezone().date().isoformat(),
        )
        paths += [remember(entry)] if is_whole else []
    return list(dict.fromkeys(paths))
