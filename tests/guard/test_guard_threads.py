"""The guard's own shared state, and its locks, with many threads."""

import pytest
from support import PROGRAMS, alarms, assert_clean, notes, only, text_at

import clinic
from clinic.guard.build import compile_guard, compile_library
from clinic.host.sanitize import executor

# The drivers are not instrumented, and the runtime must not install handlers before instrumented code can run.
TSAN_OPTIONS = "ignore_noninstrumented_modules=1 use_sigaltstack=0 handle_segv=0 handle_sigbus=0 handle_sigfpe=0"


@pytest.fixture(scope="module")
def instrumented_guard(tmp_path_factory):
    """What to preload."""
    folder = tmp_path_factory.mktemp("tsan")
    compile_library(folder / "before.so", "-fvisibility=default", "-w", PROGRAMS / "before_tsan.c")
    compile_guard(folder / "libclinic-guard.so", ["-fsanitize=thread", "-g", "-O0"])
    return f"{folder / 'before.so'}:{folder / 'libclinic-guard.so'}"


def test_thread_sanitizer_finds_no_race_in_the_guard(bench, instrumented_guard, monkeypatch):
    program = bench.compile((PROGRAMS / "stress.c").read_text(), "-fsanitize=thread")
    # GCC's runtime cannot start where the kernel randomises more than 28 bits of an address.
    command = ["setarch", "-R", "env", f"LD_PRELOAD={instrumented_guard}", f"TSAN_OPTIONS={TSAN_OPTIONS}", program]
    recording = {"record": "stress.clinic"}
    everything = {"sanitize": True, "trace": "trace.json", "profile": True} | recording
    for options in (recording, {"profile": True}, {"sanitize": True}, everything):
        if options is everything:
            monkeypatch.setattr(executor, "may_work_in_place", lambda device: False)  # as on a GPU
        report = bench.run(*command, timeout=180, **options)
        assert bench.output == "done\n"
        assert alarms(report) == [] and all("`ld`" in each for each in report.unchecked), clinic.render(report)


def test_the_stress_program_is_clean(any_bench):
    source = (PROGRAMS / "stress.c").read_text()
    assert_clean(any_bench.run(any_bench.compile(source), timeout=180))


def test_no_call_is_lost_from_the_count(bench):
    """A command counts as running by its number, so a counter that goes back gives a false `freed-while-in-use`."""
    setter = """
        static void *set_arguments(void *own_kernel) {
            for (int i = 0; i < ROUNDS; i++) clSetKernelArg(own_kernel, 1, sizeof *data, data);
            return NULL;
        }
    """
    code = """
        pthread_t threads[8];
        for (int i = 0; i < 8; i++)
            pthread_create(&threads[i], NULL, set_arguments, clCreateKernel(program, "scale", &err));
        for (int i = 0; i < 8; i++) pthread_join(threads[i], NULL);
    """
    few, many = (bench.c(code, f"-DROUNDS={rounds}", before=setter).calls for rounds in (0, 500_000))
    assert many - few == 8 * 500_000


def test_free_does_not_wait_for_the_gil(bench):
    """The thread that has the GIL waits for the one that frees memory which a command still needs."""
    source = """
        #include "prelude.h"
        static _Atomic int step;
        void free_too_early(void) {
            float *values = calloc(256, sizeof *values);
            clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, 1024, values, 0, NULL, NULL);
            for (step = 1; step < 2;) usleep(1000);
            free(values);
            step = 3;
        }
        void wait_for_command(void) { while (step < 1) usleep(1000); }
        void wait_for_free(void) { for (step = 2; step < 3;) usleep(1000); }
        void start(void) { set_up(); }
    """
    library = bench.compile(source, "-shared", "-fPIC")
    script = f"""
        import ctypes, threading
        without_gil, with_gil = ctypes.CDLL({library!r}), ctypes.PyDLL({library!r})
        without_gil.start()
        threading.Thread(target=without_gil.free_too_early).start()
        without_gil.wait_for_command()
        with_gil.wait_for_free()
        cl.Buffer(context, cl.mem_flags.READ_WRITE, 4).release()
        queue.finish()
    """
    finding = only(bench.python(script, timeout=120))
    assert finding.rule == "freed-while-in-use"
    assert text_at(finding.related[-1].location) == "free(values);"


def test_free_does_not_wait_for_the_dynamic_linker(bench):
    waiting = """
        #include <link.h>
        static _Atomic int step;
        static int wait_for_free(struct dl_phdr_info *module, size_t size, void *unused) {
            for (step = 1; step < 2;) usleep(1000);
            return 1;
        }
        static void *hold_lock(void *unused) { return (void *)dl_iterate_phdr(wait_for_free, NULL); }
    """
    code = """
        float *values = calloc(256, sizeof *values);
        clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, 1024, values, 0, NULL, NULL);
        pthread_create(&(pthread_t){0}, NULL, hold_lock, NULL);
        while (!step) usleep(1000);
        free(values);
        step = 2;
    """
    assert only(bench.c(code, before=waiting, timeout=120)).rule == "freed-while-in-use"


def test_a_call_that_gives_up_waiting_for_the_channel_is_counted(bench):
    """A fault handler keeps one thread in its conversation until another's call has gone on unseen."""
    blocking = """
        #include <sys/mman.h>
        static char *page;
        static _Atomic int step;
        static void page_in_late(int number) {
            for (step = 1; step < 2;) usleep(1000);
            mprotect(page, 4096, PROT_READ);
        }
        static void *call_meanwhile(void *unused) {
            while (!step) usleep(1000);
            EXPECT(!clFlush(queue));
            step = 2;
            return NULL;
        }
    """
    code = """
        page = strcpy(mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), SOURCE);
        mprotect(page, 4096, PROT_NONE);
        signal(SIGSEGV, page_in_late);
        pthread_create(&(pthread_t){0}, NULL, call_meanwhile, NULL);
        EXPECT(program_from(page));
    """
    report = bench.c(code, before=blocking, timeout=120)
    assert (report.program_status, report.verdict, alarms(report)) == (0, "unknown", [])
    assert "calls-unchecked" in notes(report)
