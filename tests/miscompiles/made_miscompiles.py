"""Makes a reduced launch from a kernel that no driver gets wrong, by saying what its result must be."""

import math

from launches import front_end, prepared, runner_of

from clinic.causes.model import Cause, Disagreement, Side
from clinic.launch.model import LaunchResult
from clinic.launch.numbers import BY_NAME
from clinic.miscompiles.model import Miscompile, ReducedLaunch, RequiredValue


def miscompile_of(spec, faulty="pocl", reference="intel-cpu", **cause):
    """Nothing is launched: each side's result is the input."""
    result = LaunchResult(tuple(each.content for each in spec.storages))
    sides = tuple(Side(name, runner_of(name).target.about(), result, runner_of(name)) for name in (faulty, reference))
    disagreement = Disagreement(prepared(spec, faulty), sides, (), front_end(), math.inf)
    return Miscompile(disagreement, Cause("driver", (), (faulty,), **cause))


def required(spec, argument, type_name, *allowed, given=0):
    """Returns the values that an argument's first scalars must have."""
    scalar, memory = BY_NAME[type_name], spec.arguments[argument]
    return [
        RequiredValue(memory.storage, memory.offset + at * scalar.size, scalar, f"{argument}[{at}]", each, given)
        for at, each in enumerate(allowed)
    ]


def reduced_of(spec, values, *drivers, runs=4, wrong_runs=4, **cause):
    return ReducedLaunch(miscompile_of(spec, *drivers, **cause), tuple(values), runs, wrong_runs, False)
