"""Runs the original and a rewrite of it on the same made-up inputs, and compares what they leave and print.

Equal results count only if those inputs reach the changed code, which probes show.
"""

import math
import struct
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

from clinic.findings.words import counted, quoted, some_of
from clinic.kernel.edits import encoded
from clinic.kernel.model import Layout, Shape
from clinic.targets.launches import EXTREME, VARIANTS, launch_of
from clinic.targets.model import Broken, Compiler, Job, Launch, Run
from clinic.triager.guided_inputs import with_inputs
from clinic.triager.lab import Lab, Lane, Program
from clinic.triager.probes import Probed, probes_in

_MOST_KERNELS = 8  # beyond those that are needed to reach each changed function
_MOST_GUIDED = 24  # launches
_MOST_RESTARTS = 3
_SAME_DRIVER, _OTHER_DRIVER = 1e-5, 2e-3  # tolerances for floats, which compilers may contract and approximate


class Verified(NamedTuple):
    how: Literal["ran", "proved", "built"]
    evidence: str

    @property
    def keeps_meaning(self) -> bool:
        """Whether that was shown, so that it may be applied without anyone reading it."""
        return self.how != "built"


class Candidate(NamedTuple):
    """A workaround that builds on the target."""

    program: Program
    probed: Sequence[Probed | None]  # for each step, the source before it, with probes where the step changes it
    is_proved: bool = False  # each step is a rewrite that is equivalent by the rules of the language
    doubt: str = ""  # a way in which it may change results that no run would show


class _Trial(NamedTuple):
    shape: Shape
    variant: int
    launch: Launch


def _is_same_number(a: float, b: float, tolerance: float) -> bool:
    if isinstance(a, int) or math.isnan(a) or math.isnan(b):
        return a == b or (math.isnan(a) and math.isnan(b))
    if not tolerance:
        return a == b and math.copysign(1, a) == math.copysign(1, b)
    return math.isclose(a, b, rel_tol=tolerance, abs_tol=tolerance)


def _agrees(layout: Layout, first: bytes, second: bytes, tolerance: float) -> bool:
    """Padding does not count."""
    size = layout.size
    starts = range(0, len(first), size) if first != second else ()
    for pair in {(first[at : at + size], second[at : at + size]) for at in starts}:
        for offset, code in layout.scalars if pair[0] != pair[1] else ():
            a, b = (struct.unpack_from(f"={code}", each, offset)[0] for each in pair)
            if not _is_same_number(a, b, tolerance):
                return False
    return True


def same(shape: Shape, first: Run, second: Run, tolerance: float = 0.0) -> bool:
    """Work-items print their lines in any order. With a tolerance, they may also mix the parts of those lines."""
    buffers = zip(shape.parameters, first.data, second.data, strict=True)
    ours, theirs = (sorted(run.printed) if tolerance else sorted(run.printed.splitlines()) for run in (first, second))
    return ours == theirs and all(_agrees(*each, tolerance) for each in buffers)


def _runs(
    compiler: Compiler, program: Program, trials: Sequence[_Trial], times: int = 1
) -> dict[_Trial, Run | None] | None:
    """None if it does not build. A launch that dies or does not repeat has None, and a refused one no entry."""
    results: dict[_Trial, Run | None] = {}
    for _ in range(_MOST_RESTARTS):
        left = [trial for trial in trials if trial not in results]
        launches = tuple(trial.launch for trial in left for _ in range(times))
        outcome = compiler.build(Job(encoded(program.text), program.options, "create-kernel", launches))
        if outcome.failure and not outcome.is_kernels_doing:
            return None
        if not outcome.launch:
            for number, trial in enumerate(left):
                first, last = outcome.runs[number * times], outcome.runs[(number + 1) * times - 1]
                if not first.refusal and not last.refusal:
                    results[trial] = first if same(trial.shape, first, last, _SAME_DRIVER) else None
            break
        results[left[launches.index(outcome.launch) // times]] = None
    return results


class Verifier:
    def __init__(self, lab: Lab, original: Program, references: Sequence[Compiler], why_not: str = "") -> None:
        """`references` are drivers that build the original, best first. With `why_not`, no kernel is run."""
        self._lab = lab
        self._original = original
        self._references = references
        self._why_not = why_not
        self._expected: dict[str, dict[_Trial, Run | None]] = defaultdict(dict)

    def _on(
        self, lane: Lane, compiler: Compiler, program: Program, trials: Sequence[_Trial], times: int = 1
    ) -> dict[_Trial, Run | None] | None:
        with lane.using(compiler) as twin:
            own = self._lab.compiler.own_options
            return _runs(twin, program._replace(options=f"{own} {program.options}".strip()), trials, times)

    def _results(
        self, reference: Compiler, program: Program, trials: Sequence[_Trial], times: int = 1
    ) -> dict[_Trial, Run]:
        """Of the launches that ended."""
        try:
            runs = self._lab.do(self._on, reference, program, trials, times) if trials else None
        except Broken:
            runs = None
        return {trial: run for trial, run in (runs or {}).items() if run}

    def _original_on(self, reference: Compiler, trials: Sequence[_Trial]) -> dict[_Trial, Run]:
        known = self._expected[reference.name]
        new = [trial for trial in trials if trial not in known]
        known |= dict.fromkeys(new) | self._results(reference, self._original, new, times=2)
        return {trial: run for trial in trials if (run := known[trial])}

    def _shapes(self, candidate: Candidate) -> list[Shape]:
        """Of the kernels that reach a change."""
        lab = self._lab
        shapes: list[Shape] = lab.do(lambda lane, unit: lane.front_end.shapes(unit), lab.unit(self._original))
        probes = [probe for step in candidate.probed if step for probe in step.probes]
        if not probes:
            return shapes[:_MOST_KERNELS]
        callers = [[shape for shape in shapes if shape.name in probe.inputs] for probe in probes]
        needed = list(dict.fromkeys(each[0] for each in callers if each))
        others = [shape for shape in shapes if shape not in needed and any(shape in each for each in callers)]
        return needed + others[: max(_MOST_KERNELS - len(needed), 0)]

    def verified(self, candidate: Candidate) -> Verified | None:
        """None if a result changes."""
        lab, target = self._lab, self._lab.compiler
        not_run = f"it builds on `{target.name}`; it was not run, since "
        if self._why_not:
            return Verified("built", not_run + self._why_not)
        if not self._references:
            alone = not_run + "no other driver here can be relied on for the original"
            if candidate.is_proved:
                return Verified("proved", f"the change keeps the meaning, by the rules of OpenCL C; {alone}")
            return Verified("built", f"{alone}; a change of this kind cannot be shown to keep the meaning without that")
        shapes = self._shapes(candidate)
        made_up = [_Trial(shape, variant, launch_of(shape, variant)) for shape in shapes for variant in VARIANTS]
        is_run = False
        for reference in (each for each in self._references if self._original_on(each, made_up)):
            is_run = True
            trials, gap = self._reaching(reference, candidate, list(self._original_on(reference, made_up)))
            expected, runners = self._original_on(reference, trials), [reference, *[target] * (target.kind == "driver")]
            here, *there = lab.each(self._on, runners, candidate.program, trials)
            if here is None or None in there:
                return None
            if changed := _differing(expected, here, trials, _SAME_DRIVER):
                if self._are_unportable(changed, reference):  # then it may be this driver that is wrong
                    continue
                return None
            if _differing(expected, here, trials, 0.0):
                gap = gap or "they agree only to within rounding, or in another order of printing"
            return self._judged(reference, expected, there[0] if there else None, gap or candidate.doubt)
        return None if is_run else Verified("built", not_run + "its kernels do not run on made-up arguments")

    def _reaching(self, reference: Compiler, candidate: Candidate, trials: list[_Trial]) -> tuple[list[_Trial], str]:
        """Adds launches that reach the changes which these do not. Also says what is still not reached."""
        missed: list[str] = []
        for step in candidate.probed:
            if not step:
                return trials, "it could not be shown that those runs reach all the code that is affected"
            left = set(range(len(step.probes))).difference(*self._passed(reference, step, trials).values())
            guided = [each for each in _guided(step, left, trials) if each not in trials][:_MOST_GUIDED]
            for trial, passed in self._passed(reference, step, guided).items():
                if passed & left:
                    trials, left = [*trials, trial], left - passed
            missed += (step.probes[number].function for number in sorted(left))
        functions = list(dict.fromkeys(missed))
        return trials, f"no made-up input reached all the affected code in {some_of(functions)}" if missed else ""

    def _passed(self, reference: Compiler, step: Probed, trials: list[_Trial]) -> dict[_Trial, set[int]]:
        """The probes that each launch passes. One counts only if it leaves the same data as the original does."""
        expected = self._original_on(reference, trials) if step.probes else {}
        runs = self._results(reference, self._original._replace(text=step.text), list(expected))
        return {
            trial: probes_in(run.printed)
            for trial, run in runs.items()
            if same(trial.shape, expected[trial], run._replace(printed=expected[trial].printed), _SAME_DRIVER)
        }

    def _judged(
        self, reference: Compiler, expected: dict[_Trial, Run], on_target: dict[_Trial, Run | None] | None, gap: str
    ) -> Verified | None:
        """For a workaround that gave the expected results on the reference. `gap` is why that is not enough."""
        name = self._lab.compiler.name
        kernels = quoted(dict.fromkeys(trial.shape.name for trial in expected))
        evidence = f"{kernels} gave the original's results on `{reference.name}`, in {counted(len(expected), 'run')}"
        evidence += f", but {gap}" if gap else ", which reach all the code that is affected"
        comparable = [trial for trial in on_target or () if trial.variant != EXTREME]
        differing = _differing(expected, on_target or {}, comparable, _OTHER_DRIVER)
        if differing and not self._are_unportable(differing, reference):
            return None
        if on_target is None:
            evidence += f"; it builds on `{name}`, which runs nothing"
        elif len(differing) == len(comparable):
            evidence += f"; it builds on `{name}`, where no launch could be compared"
        else:
            evidence += f"; `{name}` agreed in {counted(len(comparable) - len(differing), 'run')}"
            evidence += f", and in {len(differing)} more the original itself differs between drivers" * bool(differing)
        return Verified("built" if gap else "ran", evidence)

    def _are_unportable(self, differing: list[_Trial], reference: Compiler) -> bool:
        """Whether the original's own results differ between drivers in all these launches."""
        expected = self._original_on(reference, differing)
        others = (each for each in self._references if each is not reference)
        portable = set(differing)
        for other in others:
            self._original_on(other, differing)
            if any(self._expected[other.name].values()):  # it runs the original at all
                portable -= set(_differing(expected, self._expected[other.name], differing, _OTHER_DRIVER))
        return not portable


def _differing(
    expected: dict[_Trial, Run], runs: dict[_Trial, Run | None], trials: Sequence[_Trial], tolerance: float
) -> list[_Trial]:
    return [t for t in trials if not ((run := runs.get(t)) and same(t.shape, expected[t], run, tolerance))]


def _guided(step: Probed, numbers: Collection[int], trials: list[_Trial]) -> list[_Trial]:
    """Variations of these launches, with the inputs that may lead to the probes of those numbers."""
    guided = (
        trial._replace(launch=with_inputs(trial.shape, trial.launch, inputs))
        for trial in sorted(trials, key=lambda trial: trial.variant)
        for number in sorted(numbers)
        if trial.variant != EXTREME and (inputs := step.probes[number].inputs.get(trial.shape.name))
    )
    return list(dict.fromkeys(guided))
