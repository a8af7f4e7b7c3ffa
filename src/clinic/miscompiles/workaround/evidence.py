"""Words what the recorded launches have shown of a workaround, and what they have not."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from clinic.findings.words import counted, launch_count, some_of
from clinic.miscompiles.workaround.judging import Drivers
from clinic.miscompiles.workaround.verifying import Checked
from clinic.recording.model import Recording
from clinic.triager.workaround.verifying import Verification


class Scope(NamedTuple):
    """What the source says of a change."""

    kernels: Sequence[str]  # all that it reaches, whether or not they were launched
    like_functions: Sequence[str]  # those that have more of the code that it changes, and keep that
    written_out: Sequence[str]  # macros that depend on the build options


def _results(checked: Checked, drivers: Drivers) -> Iterator[str]:
    outcomes, faulty, reference = checked.outcomes, drivers.faulty.name, drivers.reference.name
    launches = counted(outcomes.total(), "recorded launch", "recorded launches")
    changed = {each.original for each in checked.builds if each.original != each.changed}
    builds = f" in {len(changed)} builds" if len(changed) > 1 else ""
    how = ", or one that differs only as the specification allows" if outcomes["allowed"] else ""
    inputs = f"on the inputs of {launches} of {some_of(list(checked.kernels))}{builds},"
    yield f"{inputs} `{faulty}` now gives the result of `{reference}`{how}"
    if lists := sorted(checked.reordered):
        yield f"the order of the entries in {some_of(lists)} was not compared, since an atomic operation decides it"
    if count := outcomes["unchanged"]:
        yield f"in {count} of them, in other kernels, it differs from `{reference}` just as it did before"
    rounded = f", apart from what the specification allows in {launch_count(checked.rounded_on_reference)}"
    yield f"on `{reference}` the change keeps the results{rounded if checked.rounded_on_reference else ''}"


def _limits(checked: Checked, recording: Recording, scope: Scope) -> Iterator[str]:
    for each in checked.left_wrong[:1]:
        launch = each.judge.launch
        yield (
            f"launch {launch.recorded.number}, of `{launch.spec.kernel}`, is still wrong, and the change does not "
            f"reach it; triage it with `--launch {launch.recorded.number}`"
        )
    if not_run := +checked.not_run:
        yield f"{launch_count(not_run.total())} of {some_of(list(not_run))} could not be checked"
    if omitted := [each for each in recording.omissions if each.kernel in scope.kernels]:
        count, kernels = sum(each.launches for each in omitted), list(dict.fromkeys(each.kernel for each in omitted))
        yield f"the recording lacks {counted(count, 'more launch', 'more launches')} of {some_of(kernels)}"
    if not recording.is_complete:
        yield "the recording ends early, so later launches were not checked"
    if unlaunched := [each for each in scope.kernels if each not in checked.kernels and each not in not_run]:
        yield f"the change also reaches {some_of(unlaunched)}, of which no launch is recorded"
    if scope.like_functions:
        yield f"similar code in {some_of(scope.like_functions)} is unchanged, since no recorded launch needs more"
    if scope.written_out:
        yield f"it may write out the value of {some_of(scope.written_out)}, so use it only with the recorded options"
    elif any("-D" in each.original.options and each.original.text != each.changed.text for each in checked.builds):
        yield "it was checked only with the recorded values of the `-D` options"


def verification(checked: Checked, drivers: Drivers, recording: Recording, scope: Scope) -> Verification:
    gaps = (f"it is not shown to keep the meaning: {each}" for each in checked.gaps)
    lines = [*_results(checked, drivers), *gaps, *_limits(checked, recording, scope)]
    return Verification("built" if checked.gaps else "ran", "\n".join(lines))
