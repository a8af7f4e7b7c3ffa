"""The sanitizer's findings survive a program that ends without waiting for its launches."""

import signal

import pytest
from loops import LOOPS, quick_bench, reports_are_copied  # noqa: F401
from support import alarms, assert_clean, notes

import clinic

# ruff: noqa: F811

LOOP = """
    cl_kernel advance = loop_kernel("advance");
    cl_mem in = ZEROS(N), out = BLANK(N);
    for (int round = 1; round <= 300; round++) {
        SET_STEP(advance, in, out, 1, round == 300 && FAULTY, 0, round);
        RUN(queue, advance, 0, NULL, NULL);
    }
"""
ENDINGS = {
    "return 3;": 3,
    "_exit(3);": 3,
    "quick_exit(3);": 3,
    "abort();": 128 + signal.SIGABRT,
    "*(volatile int *)8 = 0;": 128 + signal.SIGSEGV,
    "pthread_create(&(pthread_t){0}, NULL, leave, NULL), pause();": 3,
    "clReleaseCommandQueue(queue), exit(3);": 3,
}
BEFORE = LOOPS + "static void *leave(void *unused) { exit(3); }"


def overruns(report):
    return [each.count for each in alarms(report) if each.rule == "access-out-of-bounds"]


def test_a_fault_in_the_last_launch_is_found_however_the_program_ends(quick_bench, reports_are_copied):
    bench = quick_bench
    cases = "".join(f"if (atoi(argv[1]) == {number}) {{ {ending} }}\n" for number, ending in enumerate(ENDINGS))
    program = bench.program(LOOP + cases, "-DFAULTY=1", before=BEFORE)
    for number, status in enumerate(ENDINGS.values()):
        report = bench.run(program, str(number), checks=["bounds"])
        assert (overruns(report), report.program_status) == ([1], status), clinic.render(report)
        assert "kernel-unchecked" not in notes(report)


@pytest.mark.parametrize("driver", ["pocl", "rusticl", "oclgrind"])
def test_a_correct_program_that_does_not_wait_is_clean(bench, driver):
    assert_clean(bench.on(driver).c(LOOP + "return 0;", "-DFAULTY=0", before=BEFORE, checks=["division"]))


def test_os_exit_in_python(quick_bench):
    code = """
        import os
        source = "kernel void put(global int *v, int at) { v[at * at] = 1; }"
        put, values = cl.Program(context, source).build().put, cl.Buffer(context, 0, 4 * 299 * 299 + 4)
        for at in range(1, 301):
            put(queue, (1,), None, values, np.int32(at))
        os._exit(0)
    """
    assert overruns(quick_bench.python(code, checks=["bounds"])) == [1]


def test_after_a_kill_what_was_reported_is_kept_and_the_rest_is_a_gap(quick_bench, reports_are_copied):
    """The program learns from a callback, and so unseen, that launch 300 has ended. Launch 301 never starts."""
    before = """
        static volatile int has_ended;
        static void on_end(cl_event event, cl_int status, void *unused) { has_ended = 1; }
    """
    code = """
        cl_event last, gate = clCreateUserEvent(context, &err);
        clEnqueueMarkerWithWaitList(queue, 0, NULL, &last), clSetEventCallback(last, CL_COMPLETE, on_end, NULL);
        for (clFlush(queue); !has_ended || (COPIED && access("found", F_OK));) usleep(1000);
        RUN(queue, advance, 1, &gate, NULL);
        raise(SIGKILL);
    """
    flags = "-DFAULTY=1", f"-DCOPIED={int(reports_are_copied)}"
    bench = quick_bench if reports_are_copied else quick_bench.on("intel-cpu")  # only a CPU reports in place
    found = (bench.folder / "found").touch
    report = bench.c(LOOP + code, *flags, before=LOOPS + before, checks=["bounds"], on_finding=lambda finding: found())
    assert (overruns(report), report.sanitized.fully) == ([1], 0)
    assert "`advance` was checked only as far as" in clinic.render(report)


def test_the_guards_thread_does_not_keep_a_program_alive(bench):
    """Oclgrind has no threads that last, so the process ends with the program's last one."""
    code = LOOP + "clFinish(queue), pthread_exit(NULL);"
    report = bench.on("oclgrind").c(code, "-DFAULTY=0", before=LOOPS, checks=["division"], timeout=60)
    assert_clean(report)
