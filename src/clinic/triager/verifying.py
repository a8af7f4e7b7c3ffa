"""Runs the original and a rewrite of it on the same made-up inputs, and compares what they leave and print."""

import math
import struct
from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

from clinic.findings.words import counted, quoted
from clinic.kernel.edits import encoded
from clinic.kernel.model import Layout, Shape
from clinic.targets.launches import EXTREME, VARIANTS, launch_of
from clinic.targets.model import Broken, Compiler, Job, Launch, Run
from clinic.triager.lab import Lab, Lane, Program

_MOST_KERNELS = 8
_MOST_RESTARTS = 3
_SAME_DRIVER, _OTHER_DRIVER = 1e-5, 2e-3  # tolerances for floats, which compilers may contract and approximate


class Verified(NamedTuple):
    how: Literal["ran", "built"]
    evidence: str


class _Trial(NamedTuple):
    shape: Shape
    variant: int
    launch: Launch


def _agrees(layout: Layout, first: bytes, second: bytes, tolerance: float) -> bool:
    """Padding does not count."""
    size = layout.size
    pairs = (
        {(first[at : at + size], second[at : at + size]) for at in range(0, len(first), size)}
        if first != second
        else ()
    )
    for pair in pairs:
        for offset, code in layout.scalars if pair[0] != pair[1] else ():
            a, b = (struct.unpack_from(f"={code}", each, offset)[0] for each in pair)
            is_close = code in "efd" and (
                math.isclose(a, b, rel_tol=tolerance, abs_tol=tolerance) or (math.isnan(a) and math.isnan(b))
            )
            if a != b and not is_close:
                return False
    return True


def same(shape: Shape, first: Run, second: Run, tolerance: float = _SAME_DRIVER) -> bool:
    """Work-items print in any order."""
    buffers = zip(shape.parameters, first.data, second.data, strict=True)
    return sorted(first.printed) == sorted(second.printed) and all(_agrees(*each, tolerance) for each in buffers)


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
                    results[trial] = first if same(trial.shape, first, last) else None
            break
        results[left[launches.index(outcome.launch) // times]] = None
    return results


class Verifier:
    def __init__(self, lab: Lab, original: Program, references: Sequence[Compiler], why_not: str = "") -> None:
        """`references` are drivers that build the original, best first. With `why_not`, no kernel is run."""
        self._lab = lab
        self._original = original
        self._references = references
        self._why_not = why_not or "no other driver here can be relied on for the original" * (not references)
        self._expected: dict[tuple[str, tuple[_Trial, ...]], dict[_Trial, Run]] = {}

    def _on(
        self, lane: Lane, compiler: Compiler, program: Program, trials: Sequence[_Trial], times: int = 1
    ) -> dict[_Trial, Run | None] | None:
        with lane.using(compiler) as twin:
            own = self._lab.compiler.own_options
            return _runs(twin, program._replace(options=f"{own} {program.options}".strip()), trials, times)

    def _original_on(self, reference: Compiler, trials: Sequence[_Trial]) -> dict[_Trial, Run]:
        key = reference.name, tuple(trials)
        if key not in self._expected:
            try:
                runs = self._lab.do(self._on, reference, self._original, trials, 2) or {}
            except Broken:
                runs = {}
            self._expected[key] = {trial: run for trial, run in runs.items() if run}
        return self._expected[key]

    def verified(self, program: Program, functions: Collection[str]) -> Verified | None:
        """None if a result changes. `functions` are those that were changed; an empty name stands for all."""
        lab, target = self._lab, self._lab.compiler
        only_built = f"it builds on `{target.name}`; it was not run, since "
        if self._why_not:
            return Verified("built", only_built + self._why_not)
        shapes = lab.do(lambda lane, unit: lane.front_end.shapes(unit), lab.unit(self._original))
        shapes = [each for each in shapes if "" in functions or not each.functions.isdisjoint(functions)][
            :_MOST_KERNELS
        ]
        trials = [_Trial(shape, variant, launch_of(shape, variant)) for shape in shapes for variant in VARIANTS]
        is_run = False
        for reference in (each for each in self._references if trials and self._original_on(each, trials)):
            is_run = True
            expected, runners = self._original_on(reference, trials), [reference, *[target] * (target.kind == "driver")]
            here, *there = lab.each(self._on, runners, program, list(expected))
            if here is None or None in there:
                return None
            changed = [t for t in expected if not ((run := here.get(t)) and same(t.shape, expected[t], run))]
            if not changed:
                return self._on_target(reference, there[0] if there else None, trials)
            if not self._are_unportable(changed, reference, trials):  # else it may be this driver that is wrong
                return None
        return None if is_run else Verified("built", only_built + "its kernels do not run on made-up arguments")

    def _on_target(
        self, reference: Compiler, runs: dict[_Trial, Run | None] | None, trials: list[_Trial]
    ) -> Verified | None:
        target, expected = self._lab.compiler, self._original_on(reference, trials)
        kernels = quoted(dict.fromkeys(trial.shape.name for trial in expected))
        compared = f"{kernels} gave the original's results on `{reference.name}`, in {counted(len(expected), 'run')}"
        if runs is None:
            return Verified("ran", f"{compared}; it builds on `{target.name}`, which runs nothing")
        on_target = {trial: run for trial, run in runs.items() if trial.variant != EXTREME}
        differing = [t for t, run in on_target.items() if not run or not same(t.shape, expected[t], run, _OTHER_DRIVER)]
        if differing and not self._are_unportable(differing, reference, trials):
            return None
        if len(differing) == len(on_target):
            return Verified("built", f"{compared}; it builds on `{target.name}`, where no launch could be compared")
        return Verified("ran", f"{compared}, and the same on `{target.name}`")

    def _are_unportable(self, differing: list[_Trial], reference: Compiler, trials: list[_Trial]) -> bool:
        """Whether the original's own results differ between drivers in all these launches."""
        expected = self._original_on(reference, trials)
        others = [self._original_on(each, trials) for each in self._references if each is not reference]
        return all(
            any(
                runs and (trial not in runs or not same(trial.shape, expected[trial], runs[trial], _OTHER_DRIVER))
                for runs in others
            )
            for trial in differing
        )
