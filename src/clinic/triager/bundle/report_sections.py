"""The parts that the reports of a crash and of a miscompile have in common."""

import importlib.metadata
from collections.abc import Iterator

from clinic.findings.model import Workaround
from clinic.findings.redaction import changed_statements
from clinic.kernel.source.edits import encoded
from clinic.targets import quirks
from clinic.targets.model import Compiler, CompilerInfo
from clinic.triager.bundle.markdown import block, code, prose
from clinic.triager.reduce.pool import Candidate

_VERSIONS = {"Platform": "CL_PLATFORM_VERSION", "Device": "CL_DEVICE_VERSION", "Language": "CL_DEVICE_OPENCL_C_VERSION"}
_LONGEST_QUOTE = 8000  # characters of a kernel or a patch


def destination(compiler: Compiler) -> str:
    tracker = quirks.BUG_TRACKERS.get(compiler.family)
    return f"Reports go to {tracker}." if tracker else "Reports go to the maker of this compiler."


def versions_section(compiler: Compiler, about: CompilerInfo) -> Iterator[str]:
    versions = {"Compiler": about.compiler} | {label: about.properties.get(query) for label, query in _VERSIONS.items()}
    versions |= {"System": compiler.system, "Found by": f"Clinic {importlib.metadata.version('opencl-clinic')}"}
    yield "## Versions"
    yield "\n".join(f"- {label}: {code(str(value))}" for label, value in versions.items() if value)


def quoted_program(reduced: Candidate) -> Iterator[str]:
    source = encoded(reduced.text).decode(errors="replace")
    yield block(source, "c") if len(source) <= _LONGEST_QUOTE else "It is long, so see `reduced.cl`."
    yield f"Build options: {code(reduced.options) if reduced.options else 'none'}."


def workaround_section(workaround: Workaround, checked: str) -> Iterator[str]:
    """`checked` is a clause that says what was shown of it."""
    yield "## Workaround"
    yield prose(f"{workaround.description[0].upper()}{workaround.description[1:]}.")
    yield prose(f"Checked: {checked}.")
    if 0 < len(changes := changed_statements(workaround.patch)) <= _LONGEST_QUOTE:
        yield block(changes, "diff")
