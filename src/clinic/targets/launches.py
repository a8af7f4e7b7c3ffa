"""Made-up arguments for a kernel: small numbers in roomy buffers, so that whatever is an index stays inside."""

import math
import random
import struct

from clinic.api.images import CHANNEL_TYPES, IMAGE_TYPES
from clinic.kernel.model import Layout, Shape
from clinic.targets.model import Argument, Compiler, Job, Launch, Outcome

SIDE = 8  # work-items along each dimension, and the largest integer
EXTREME = 3  # the variant that has infinities and NaNs among its floats
VARIANTS = range(EXTREME + 1)
_ELEMENTS, _PERIOD = 1 << 14, 61
_LARGEST = {"buffer": 4 << 20, "constant": 8 << 10, "local": 4 << 10}
_IMAGE_SIDE = 16
_CHANNELS = {"f": "CL_FLOAT", "i": "CL_SIGNED_INT32", "I": "CL_UNSIGNED_INT32"}
_MOST_RESTARTS = 3


def _scalar(code: str, variant: int, chance: random.Random, *, is_value: bool) -> float:
    if code == "?":
        return chance.randrange(2)
    if code in "efd":
        if variant == EXTREME and not is_value and chance.random() < 0.3:
            return chance.choice((math.inf, -math.inf, math.nan, 0.0))
        return chance.randint(1 if is_value or not variant else -128, 128) / 64
    if is_value:  # a count must let all work-items through once, and a flag or a choice be small once
        return (SIDE, chance.randint(1, SIDE - 1), chance.randint(0, 2), SIDE)[variant]
    return chance.randrange(SIDE)


def _argument(layout: Layout, variant: int, chance: random.Random) -> Argument:
    def element() -> bytes:
        data = bytearray(layout.size)
        for offset, code in layout.scalars:
            struct.pack_into(f"={code}", data, offset, _scalar(code, variant, chance, is_value=layout.kind == "value"))
        return bytes(data)

    if layout.kind in ("sampler", "value"):
        return Argument(layout.kind, element())
    count = max(min(_ELEMENTS, _LARGEST.get("constant" if layout.is_constant else layout.kind, 0) // layout.size), 1)
    image = (0, 0, 0)
    if layout.kind == "image":
        number, type_ = next(each for each in IMAGE_TYPES.items() if each[1].kernel_type == layout.image)
        channel = next(value for value, (name, _) in CHANNEL_TYPES.items() if name == _CHANNELS[layout.scalars[0][1]])
        count, image = 4 * _IMAGE_SIDE ** len(type_.axes), (number, channel, _IMAGE_SIDE)
    period = b"".join(element() for _ in range(min(count, _PERIOD)))
    return Argument(layout.kind, (period * (count // _PERIOD + 1))[: count * layout.size], image)


def launch_of(shape: Shape, variant: int = 0, group: tuple[int, ...] | None = None) -> Launch:
    """The same for the same variant. With a group, the range is that one group."""
    chance = random.Random(f"{shape.name} {variant}")
    arguments = tuple(_argument(layout, variant, chance) for layout in shape.parameters)
    if group := shape.group or group:
        return Launch(shape.name, group, group, arguments)
    return Launch(shape.name, (SIDE,) * shape.dimensions, (SIDE, 4, 2)[: shape.dimensions], arguments)


def through_all_stages(compiler: Compiler, job: Job, timeout: float | None = None) -> Outcome:
    """Builds and launches. What a kernel does with made-up arguments is not held against the compiler."""
    remarks, launches = [], job.launches
    for attempt in range(_MOST_RESTARTS + 1):
        outcome = compiler.build(job._replace(launches=launches if attempt < _MOST_RESTARTS else ()), timeout)
        if not (launch := outcome.launch):
            break
        if not outcome.is_kernels_doing and launch is not launches[0]:  # an earlier kernel may have done the damage
            outcome = compiler.build(job._replace(launches=(launch,)), timeout)
        if outcome.failure and not outcome.is_kernels_doing:
            break
        remarks.append(f"the launch of `{launch.kernel}` was given up: it cannot run on made-up arguments")
        launches = launches[launches.index(launch) + 1 :]
    outcome.remarks += remarks
    return outcome
