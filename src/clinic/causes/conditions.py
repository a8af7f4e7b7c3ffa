"""Gathers all that loosens the floating-point rules for one side of a disagreement."""

from clinic.causes.model import Disagreement, Side
from clinic.instrument.device_macros import logical_lines
from clinic.kernel.source.inline_includes import with_all_includes
from clinic.launch.model import ImageArgument
from clinic.reference.conditions import Conditions


def conditions_of(disagreement: Disagreement, side: Side) -> Conditions:
    program, unit = disagreement.launch.spec.program, disagreement.launch.unit
    assert program
    options = " ".join([*(each.options for each in (program, *program.linked)), program.link_options or ""])
    texts = [with_all_includes(unit), *(text for _, text in unit.headers), *(each.source for each in program.linked)]
    conditions = Conditions.of(side.about.properties, options, "\n".join(map(logical_lines, texts)))
    images = (each for each in disagreement.launch.spec.arguments.values() if isinstance(each, ImageArgument))
    # Without such an image, two devices that differ only in that extension have equal conditions.
    return conditions if any(each.format.is_srgb for each in images) else conditions._replace(writes_srgb=True)
