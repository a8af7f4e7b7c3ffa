"""The guard's sums for `--profile`, from made-up times."""

import ctypes
import random

import pytest
from support import PROGRAMS

from clinic.api.functions import BY_NAME
from clinic.guard import LIBRARY
from clinic.guard.build import compile_library
from clinic.guard.generate import sources
from clinic.guard.layout.profile import KEPT_INTERVALS, PROFILE_ROWS, SMALL_LAUNCH, ProfileSums

LAUNCH, READ, FINISH = "clEnqueueTask", "clEnqueueReadBuffer", "clFinish"
SMALL, WAIT = (LAUNCH, 1, 0, 10, 1000, 1500), (FINISH, 1, 0, 2000, 0, 0)


@pytest.fixture(scope="module")
def sums_of(tmp_path_factory):
    """Gives a function from calls, each with the arguments of `call` in made_up_times.c, to their sums."""
    folder, guard = tmp_path_factory.mktemp("sums"), LIBRARY.with_name("c")
    for name, text in sources().items():
        (folder / name).write_text(text)
    files = PROGRAMS / "made_up_times.c", guard / "trace/sums.c", guard / "trace/busy_time.c", folder / "table.c"
    flags = "-O0", "-ftls-model=global-dynamic", f"-I{guard}", f"-I{folder}"
    compile_library(folder / "sums.so", *flags, *files)
    library = ctypes.CDLL(str(folder / "sums.so"))
    library.call.argtypes = [ctypes.c_uint64] * 6

    def sums_of(calls):
        sums = ProfileSums()
        library.start(ctypes.byref(sums))
        for function, *rest in calls:
            library.call(BY_NAME[function].number, *rest)
        return sums

    return sums_of


def total(sums, field):
    return sum(getattr(row, field) for row in sums.rows[1 : sums.row_count + 1])


def test_a_wait_between_two_small_launches_costs_what_exceeds_the_kernel(sums_of):
    sums = sums_of([SMALL, WAIT] * 4)
    assert (total(sums, "awaited"), total(sums, "awaited_time")) == (3, 3 * 1500)
    assert sums.rows[sums.rows[1].other].function == BY_NAME[FINISH].number


NEEDED_OR_CHEAP_WAITS = {
    "a long kernel": [(LAUNCH, 1, 0, 10, 1000, 1001 + SMALL_LAUNCH), WAIT],
    "two launches": [SMALL, SMALL, WAIT],
    "a read follows": [SMALL, WAIT, (READ, 1, 0, 10, 1600, 1700), WAIT],
    "out of order": [(LAUNCH, 2, 0, 10, 1000, 1500), (FINISH, 2, 0, 2000, 0, 0)],
    "a lazy compiler": [SMALL, (FINISH, 1, 0, 50_000_000, 0, 0)],
    "no times": [(LAUNCH, 1, 0, 10, 0, 0), WAIT],
}


@pytest.mark.parametrize("name", NEEDED_OR_CHEAP_WAITS)
def test_other_waits_are_not_counted(sums_of, name):
    assert total(sums_of(NEEDED_OR_CHEAP_WAITS[name] * 4), "awaited") == 0


@pytest.mark.parametrize("count", [100, 8 * KEPT_INTERVALS])
def test_commands_that_overlap_count_once_in_the_busy_time(sums_of, count):
    chance = random.Random(count)
    starts = [10 + 20 * index + chance.randrange(400) for index in range(count)]
    spans = [range(start, start + chance.randrange(30)) for start in starts]
    marker = "clEnqueueMarkerWithWaitList", 1, 0, 0, 5, 10**9
    device = sums_of([marker, *((LAUNCH, 2, 0, 0, each.start, each.stop) for each in spans)]).devices[0]
    assert (device.busy, device.first_start) == (len(set().union(*spans)), min(starts))


def test_calls_from_more_stacks_than_there_are_rows_are_all_counted(sums_of):
    sums = sums_of((LAUNCH, 1, stack, 3, 10, 12) for stack in range(PROFILE_ROWS + 100))
    assert [total(sums, field) for field in ("calls", "device_time")] == [PROFILE_ROWS + 100, 2 * (PROFILE_ROWS + 100)]
