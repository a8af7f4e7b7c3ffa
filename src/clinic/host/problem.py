"""What a host rule is, and what it returns."""

import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cache, partial
from typing import NamedTuple

from clinic.api.failures import FAILURES
from clinic.api.functions import CORE, Function
from clinic.findings.model import Blame, Detail, Severity
from clinic.findings.rules import Rule, register
from clinic.host.call import Site
from clinic.host.held import HeldCall
from clinic.kernel.model import Flaw, Unit


class Refused(NamedTuple):
    """What our front end says of a source that the driver did not build."""

    unit: Unit
    flaws: list[Flaw]
    sites: list[Site]


class Problem(NamedTuple):
    message: str
    help: str
    error: str | None = None  # in place of the rule's
    related: Sequence[tuple[Site, str]] = ()
    details: Sequence[Detail] = ()
    subject: Hashable = None  # tells apart problems of one rule at one place; without it they count as repeats
    blame: Blame | None = None  # in place of the rule's
    follows: Sequence[Hashable] = ()  # what an earlier failure may have denied the program, making this its consequence
    so: str = ""  # the label for that consequence
    denies: Sequence[Hashable] = ()  # what this failure takes from the program, besides the call's own results
    spoils: Sequence[Hashable] = ()  # what can no longer be relied on, even if the call succeeds
    unless: Hashable = None  # it was only a probe if the program ever achieves this
    probe: bool = False
    matters: bool = False  # it is no probe, whatever the program does next
    refused: Refused | None = None
    is_unsafe: bool = False  # the call could crash the driver or corrupt memory; the check's `stops` says when
    lenient: bool = False  # as for a whole check
    severity: Severity | None = None  # in place of the rule's


class Later(NamedTuple):
    """A judgement that has to wait for the front end."""

    subject: Hashable
    judge: Callable[[], Problem | None]


LAUNCHES = "clEnqueueNDRangeKernel|clEnqueueTask"

CheckFunction = Callable[[HeldCall], Problem | None]


class Check(NamedTuple):
    rule: Rule
    function: CheckFunction
    on: Callable[[Function], bool]
    after: bool  # it explains a failure that the driver has returned, and is not run before the call
    lenient: bool  # the driver gets the call all the same, and it is a note if the driver accepts it
    codes: Callable[[Function], Iterable[str]]  # those that it can give or explain for a function
    stops: bool | str  # whether plain `run` stops the call, or else the condition under which it does

    def is_unsafe(self, problem: Problem) -> bool:
        return self.stops is True or (bool(self.stops) and problem.is_unsafe)


_CHECKS: list[Check] = []


def taking(*names: str) -> Callable[[Function], bool]:
    """Functions that have a parameter of any of these names or types."""
    return lambda function: any(p.name in names or p.type in names for p in function.parameters)


def failing_with(code: str) -> Callable[[Function], bool]:
    """Functions for which the spec lists this code."""
    return lambda function: code in FAILURES.get(function.name, ())


def no_codes(_: Function) -> Iterable[str]:
    """For a mistake that the spec leaves undefined, so that the code which stops it stands for none of the spec's."""
    return ()


_PLAIN = re.compile(r"[\w|]+")


def _is_named(pattern: str, function: Function) -> bool:
    """Most patterns need not be compiled to tell, which would take a tenth of the time to start."""
    if _PLAIN.fullmatch(pattern):
        return function.name in pattern.split("|")
    return bool(re.fullmatch(pattern, function.name))


def rule(
    name: str,
    on: str | Callable[[Function], bool],
    error: str | None = None,
    *,
    also: Iterable[str] = (),
    severity: Severity = "error",
    blame: Blame = "host",
    probe: bool = False,
    after: bool = False,
    lenient: bool = False,
    stops: bool | str = False,
    codes: Callable[[Function], Iterable[str]] | None = None,
) -> Callable[[CheckFunction], CheckFunction]:
    """Registers a check for the functions that `on` matches. Checks run in the order in which they are registered.

    Plain `run` passes a call that breaks the rule on to the driver, unless `stops` is true: that is for mistakes that
    could crash the driver or corrupt memory. If only some of the rule's problems could, `stops` is the condition in
    words, for the rule reference, and those problems have `is_unsafe`.

    After a call's first error only the checks with `stops` still run. So these may rely only on the earlier ones that
    always stop, and any other check may rely on all before it.

    A check may read only what is in the call's shape (see `api.types.Role`), unless it clears `call.is_cacheable`.
    `codes` says which of `error` and `also` a function can get, where the spec lists others of them for it too.
    """

    def decorate(function: CheckFunction) -> CheckFunction:
        registered = register(Rule(name, severity, blame, function.__doc__ or "", error, probe, tuple(also)))
        applies = partial(_is_named, on) if isinstance(on, str) else on
        every = [*filter(None, [error]), *registered.also]
        _CHECKS.append(Check(registered, function, applies, after, lenient, codes or (lambda _: every), stops))
        return function

    return decorate


def check_of(rule: Rule) -> Check | None:
    return next((check for check in _CHECKS if check.rule is rule), None)


@cache
def checks_for(function: Function, *, after: bool) -> list[Check]:
    applicable = (check for check in _CHECKS if check.after == after and check.on(function))
    return [check for check in applicable if function in CORE or check.rule.blame == "unknown"]
