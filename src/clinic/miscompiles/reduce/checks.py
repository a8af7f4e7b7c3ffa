"""The two searches for undefined behaviour in a candidate: Clinic's interpreter, and the sanitizer on a driver."""

import re
import time

from clinic.instrument.expansion import Expansion
from clinic.interpreter.model import Query
from clinic.interpreter.whole_launch import WholeLaunch, interpret_whole
from clinic.launch.model import Sizes
from clinic.reference.conditions import Conditions
from clinic.replayer.model import PreparedLaunch
from clinic.replayer.runner import LaunchRunner
from clinic.replayer.sanitizing.launch_sanitizer import LaunchSanitizer
from clinic.replayer.sanitizing.model import SanitizeRequest
from clinic.sanitizer.rules import DEFAULT_CHECKS
from clinic.triager.reduce.pool import PoolWorker

_CHECKS = frozenset(DEFAULT_CHECKS) - {"nan"}  # a NaN is a defined value


def kind_of(doubt: str) -> str:
    """Leaves out the names and the numbers, which change as a launch shrinks."""
    return re.sub(r"`[^`]*`|-?\d+", "", doubt)


def interpreted(
    worker: PoolWorker, launch: PreparedLaunch, target: LaunchRunner, seconds: float, chosen: Sizes | None = None
) -> WholeLaunch:
    """Interprets a launch as the target must run it. The spans of its values are in the launch's own source."""
    program, expansion = launch.spec.program, Expansion.of_expanded(launch.unit)
    assert program
    conditions = Conditions.of(target.device, program.options, expansion.text)
    query = Query(launch.spec._replace(program=None), conditions, (), seconds=seconds)
    whole = worker.front_end.on_tree(interpret_whole, expansion.unit, query, chosen)
    if whole is None:
        return WholeLaunch("the interpreter failed")
    shift = expansion.start
    return whole._replace(values={(start - shift, end - shift): each for (start, end), each in whole.values.items()})


def sanitizer_doubts(worker: PoolWorker, launch: PreparedLaunch, runner: LaunchRunner, seconds: float) -> set[str]:
    """Returns a clause for each rule that fires, even as a note, and for each check that could not be made."""
    request = SanitizeRequest(_CHECKS, rules=None, deadline=time.monotonic() + seconds)
    ran = LaunchSanitizer(worker.front_end).run(launch, runner, request)
    found = {f"the sanitizer reports {each.rule}" for each in ran.faults}
    return found | {f"the kernel {gap}" for gap in ran.gaps}
