"""Settles whose fault it is when a driver refuses an argument that breaks no rule, by setting it again, alone."""

from contextlib import closing, suppress

from clinic.builder.spread import each_at_once
from clinic.errors import ClinicError
from clinic.findings.model import Detail, Finding
from clinic.findings.words import quoted
from clinic.host.rules.unexplained import RefusedArgument
from clinic.kernel.frontend import FrontEnd
from clinic.kernel.stitching import with_includes
from clinic.runner.suspects import compiler_of
from clinic.runner.wishes import Wishes
from clinic.targets import catalogue, quirks
from clinic.targets.launches import launch_of
from clinic.targets.model import Compiler, Job


def replay(finding: Finding, refused: RefusedArgument, wishes: Wishes) -> None:
    """The driver is blamed if it refuses again, and another takes a value of the same size for the same source."""
    unit = refused.parsed.unit
    source = with_includes(unit)
    with closing(FrontEnd()) as front_end:
        shapes = [shape for shape in front_end.shapes(unit) if shape.name == refused.kernel]
    launches = tuple(launch_of(shape)._replace(global_size=()) for shape in shapes)

    def answer(compiler: Compiler) -> str | None:
        """Empty if it takes every argument."""
        with suppress(ClinicError):
            return next(
                (run.refusal for run in compiler.build(Job(source, unit.options, "create-kernel", launches)).runs), None
            )
        return None

    with suppress(ClinicError), closing(own := compiler_of(refused.parsed, wishes.environment)):
        if answer(own) != f"{finding.error} from clSetKernelArg for argument {refused.position}":
            return
        others = [each for each in catalogue.drivers(own.settings) if each.family != own.family]
        if taking := [each.name for each, said in zip(others, each_at_once(answer, others), strict=True) if said == ""]:
            finding.blame, finding.message = (
                "driver",
                finding.message.replace("and no rule explains why", "which is valid"),
            )
            finding.details.append(
                Detail("evidence", f"`{own.name}` refuses it in a fresh process too; it is taken by {quoted(taking)}")
            )
            tracker = quirks.BUG_TRACKERS.get(own.family, "its maker")
            finding.help = f"pass the value in a `constant` buffer instead, and report this to {tracker}"
