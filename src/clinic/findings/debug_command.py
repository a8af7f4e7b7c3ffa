"""Words the `clinic debug` command that a finding ends with."""

import shlex
from collections.abc import Iterable

from clinic.findings.model import Finding


def debug_advice(finding: Finding) -> str | None:
    """Returns the command, or how to get the recording that it needs."""
    if not (command := finding.debug):
        return None
    subject = ["--element", command.element] if command.element else ["--item", ",".join(map(str, command.item))]
    subject += [word for name in command.targets for word in ("--target", name)]
    launch = ["--launch", "N" if command.launch is None else str(command.launch)]
    if command.recording is None or command.launch is None:
        line = shlex.join(["clinic", "debug", "FILE", *launch, *subject])
        if command.recording is None:
            return f"add `--record FILE`, and then run `{line}`"
        return f"this launch is not in the recording; with one that has it, run `{line}`"
    path = f"./{command.recording}" if command.recording.startswith("-") else command.recording
    return shlex.join(["clinic", "debug", path, *launch, *subject, *(["--trust"] if command.needs_trust else [])])


def name_recording(findings: Iterable[Finding], path: str | None, *, needs_trust: bool = False) -> None:
    """Gives the findings' commands their recording, or None if that does not outlast this command."""
    for command in (each.debug for each in findings if each.debug):
        command.recording, command.needs_trust = path, needs_trust
