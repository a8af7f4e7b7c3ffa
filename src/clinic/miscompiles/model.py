"""What the steps of a miscompile's triage hand to each other."""

from typing import NamedTuple

from clinic.causes.model import Cause, Disagreement, Side
from clinic.launch.model import LaunchSpec
from clinic.launch.numbers import Number, Scalar
from clinic.reference.values import Interval, contains
from clinic.replayer.model import PreparedLaunch
from clinic.replayer.runner import LaunchRunner


class Miscompile(NamedTuple):
    """A launch for which one driver is proved to give a result that the spec does not allow."""

    disagreement: Disagreement  # its first side is the faulty one, and both sides have a runner
    cause: Cause  # its verdict is `driver`

    @property
    def launch(self) -> PreparedLaunch:
        return self.disagreement.launch

    @property
    def faulty(self) -> LaunchRunner:
        return _runner(self.disagreement.sides[0])

    @property
    def reference(self) -> LaunchRunner:
        """A driver that is right where the faulty one is wrong. It may have bugs of its own."""
        return _runner(self.disagreement.sides[1])


def _runner(side: Side) -> LaunchRunner:
    assert side.runner
    return side.runner


class RequiredValue(NamedTuple):
    """One scalar of a launch's result, with the values that the spec allows for it."""

    storage: int
    offset: int  # in bytes
    scalar: Scalar
    name: str  # such as `out[3].y`
    allowed: Number | Interval  # a NaN stands for every NaN, and a zero only for the zero with its sign
    given: Number  # by the faulty driver, in one run

    @property
    def is_wrong(self) -> bool:
        return not contains(self.allowed, self.given)


class ReducedLaunch(NamedTuple):
    """The result of a reduction, confirmed in fresh processes."""

    # Its program is one source without macros or headers. Each storage has its content, as `bytes`.
    miscompile: Miscompile
    required: tuple[RequiredValue, ...]  # in the order of their places; at least one is wrong
    runs: int  # on the faulty driver
    wrong_runs: int
    is_right_unoptimised: bool  # with `-cl-opt-disable`
    # Clauses on what the checks still find in it, or could not check. The original launch had each of them too.
    doubts: tuple[str, ...] = ()

    @property
    def spec(self) -> LaunchSpec:
        return self.miscompile.launch.spec
