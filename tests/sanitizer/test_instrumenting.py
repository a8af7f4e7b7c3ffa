"""An instrumented kernel means what the original does, or it is not used."""

import re
import time
from pathlib import Path

import pytest
from generator.compare import EQUAL, compare
from generator.programs import PER_PROGRAM, program_of
from support import PROGRAMS, assert_clean, environment_for, notes, rules

import clinic
from clinic.host.sanitize.building import InstrumentationCache
from clinic.host.state.process import Process


def both_ways(bench, source, options="", **more):
    """Gives the report, once the results are seen to be equal."""
    Path("k.cl").write_text(source)
    command = [bench.compile((PROGRAMS / "launcher.c").read_bytes(), name="launcher.c"), "k.cl", options]
    plain = bench.shell(*command)
    assert plain.returncode == 0, plain.stderr
    report = bench.run(*command, sanitize=True, **more)
    results = [line for line in bench.output.splitlines() if re.fullmatch(r"\w+ [0-9a-f]{8}", line)]
    assert results == plain.stdout.splitlines(), clinic.render(report)
    return report


def assert_checked(report):
    assert report.sanitized.fully == report.sanitized.kernels > 0, clinic.render(report)
    assert not [each for each in report.findings if each.severity == "error"], clinic.render(report)


def assert_unchecked(report, reason):
    assert (report.verdict, "kernel-unchecked" in notes(report)) == ("unknown", True), clinic.render(report)
    assert reason in clinic.render(report)


@pytest.mark.parametrize(("driver", "first"), [("pocl", 0), ("pocl", 10), ("intel-cpu", 20), ("intel-cpu", 40)])
def test_generated_kernels(driver, first):
    """On some CPUs, a driver cannot build one of them even without Clinic."""
    outcomes = compare(list(range(first, first + PER_PROGRAM)), environment_for(driver))
    kinds = [each.kind for each in outcomes if each.kind != "fails plain"]
    assert kinds in ([EQUAL] * PER_PROGRAM, [EQUAL] * (PER_PROGRAM - 1)), outcomes


@pytest.mark.parametrize("driver", ["pocl", "rusticl"])
def test_work_items_that_report_between_barriers_go_on(bench, driver):
    """Rusticl takes a fence for a barrier, so a report must not have one there."""
    source = """kernel void k(global float *data, global const int *in) {
        local int tile[16];
        tile[get_local_id(0)] = 7;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (!get_global_id(0)) data[0] = 1 / (float)in[0];
        barrier(CLK_LOCAL_MEM_FENCE);
        if (get_global_id(0)) data[get_global_id(0)] = tile[0];
    }"""
    report = both_ways(bench.on(driver), source)
    assert_checked(report)
    assert "infinity-produced" in notes(report)


def test_a_constant_with_the_size_of_a_helpers_result_can_be_copied(bench):
    source = """
        float2 pair(float x) { return x; }
        kernel void k(global float *data, global const int *in) {
            size_t id = get_global_id(0);
            data[id] = in[id] / (float)sizeof(pair(in[id])) - (float)(sizeof(pair(1).x) % 3) * in[id];
        }
    """
    assert_checked(both_ways(bench.on("intel-cpu"), source, checks=["all"]))


def test_a_generated_kernel_is_the_same_alone():
    features = {"double", "images"}
    assert program_of([13], features).kernels[0].source == program_of([12, 13], features).kernels[1].source


@pytest.mark.parametrize("driver", ["pocl", "intel-cpu"])
def test_expressions_keep_their_types_and_their_order(bench, driver):
    assert_checked(both_ways(bench.on(driver), (PROGRAMS / "running/expressions.cl").read_text(), "-w"))


@pytest.mark.parametrize("checks", [["bounds"], ["bounds", "races", "uninitialised"]])
def test_work_items_go_their_own_ways_beside_a_barrier(bench, checks):
    """PoCL 3.1 miscompiles one of these kernels by itself, so the right results come from another driver."""
    launcher = bench.compile((PROGRAMS / "launcher.c").read_bytes(), name="launcher.c")
    command = [launcher, PROGRAMS / "running/after_barriers.cl", "-w"]
    right = bench.on("intel-cpu").shell(*command).stdout.splitlines()
    pocl = bench.on("pocl")
    assert_checked(pocl.run(*command, checks=checks))
    assert sorted(pocl.output.splitlines()) == sorted(right)


CONDITIONS = [
    "FLT_MANT_DIG == 24 && CHAR_BIT == 8",
    "JOINED(INT, _MAX) > 40000",
    "ALIAS >= 100",
    "defined(__OPENCL_C_VERSION__) && __OPENCL_C_VERSION__ >= CL_VERSION_1_2",
    "defined(M_PI_F) && defined(NULL)",
    "defined(__GNUC__) || defined(__linux__) || defined(__STDC_HOSTED__) && __STDC_HOSTED__",
    "defined(cl_khr_fp64) + defined(cl_khr_fp16) == 1",
    "__has_builtin(__builtin_expect)",
    "true",
    "GIVEN == 3",
    "CLK_GLOBAL_MEM_FENCE > 1",
]
MACROS = """\
#define JOINED(a, b) a##b
#define QUOTE(x) #x
#define QUOTED(x) QUOTE(x)
#define ALIAS __OPENCL_VERSION__
#define WHERE(a, b) (a * __LINE__ + b)
#ifndef FLT_DIG
#define FLT_DIG 99
#endif
#undef CHAR_MAX
#define CHAR_MAX 5
#define TIMES 2
#define fp float
#pragma clang fp contract(on)
"""
VALUES = [
    "FLT_DIG + CHAR_MAX",
    "sizeof QUOTED(INT_MAX) + QUOTED(__OPENCL_VERSION__)[0]",
    "__LINE__",
    "WHERE(2,\n1)",
    "\n#line 700\n__LINE__",
    "sizeof(true) + sizeof(LONG_MAX) + sizeof(M_PI_F)",
]


def test_macros_have_the_devices_values(any_bench):
    branches = [f"#if {test}\nsum += {1 << bit};\n#endif\n" for bit, test in enumerate(CONDITIONS)]
    values = [f"sum = 31 * sum + {each};\n" for each in VALUES]
    loop = "#pragma unroll TIMES\nfor (int i = 0; i < 4; i++) data[get_global_id(0)] += sum;\n"
    source = f"{MACROS}kernel void k(global uint *data) {{\nuint sum = 0;\n{''.join(branches + values)}{loop}}}\n"
    assert_checked(both_ways(any_bench, source, "-DGIVEN=3 -w"))


def test_a_branch_that_the_device_does_not_take_raises_no_alarm(bench):
    source = "#if INT_MAX > 40000\n#define AT 0\n#else\n#define AT 64\n#endif\n"
    assert_clean(both_ways(bench, source + "kernel void k(global int *data) { data[get_global_id(0) + AT] = 1; }"))


def test_a_header_that_has_changed_since_the_build_is_not_used(bench):
    report = bench.python(
        """
        import warnings
        warnings.simplefilter("ignore", cl.CompilerWarning)  # NVIDIA's driver writes to the build log
        open("value.h", "w").write("#define VALUE 1\\n")
        program = cl.Program(context, '#include "value.h"\\nkernel void k(global int *v) { *v = VALUE; }')
        program.build("-I .", cache_dir=False)
        open("value.h", "w").write("#define VALUE 2\\n")
        program.k(queue, (1,), None, buffer := cl.Buffer(context, 0, 4))
        cl.enqueue_copy(queue, got := np.zeros(1, "i4"), buffer)
        print(got[0])
        """,
        sanitize=True,
    )
    assert bench.output == "1\n"
    assert_unchecked(report, "value.h` has changed since the program built it")


@pytest.mark.parametrize(
    "kernels",
    [
        "global int total;\nkernel void add(global int *data) { atomic_inc(&total); }\n"
        "kernel void get(global int *data) { data[get_global_id(0)] = total; }",
        "int next(void) { static global int calls; return atomic_inc(&calls) / 64; }\n"
        "kernel void one(global int *data) { data[get_global_id(0)] = next(); }\n"
        "kernel void two(global int *data) { data[get_global_id(0)] = next(); }",
    ],
)
def test_variables_that_outlive_a_launch_keep_their_values(bench, kernels):
    assert_unchecked(both_ways(bench.on("intel-cpu"), kernels, "-cl-std=CL2.0 -w"), "keeps its value between launches")


def test_a_program_scope_variable_that_never_changes_is_no_obstacle(bench):
    source = "global int steps[2] = {3, 4};\n"
    source += "kernel void k(global int *data) { data[get_global_id(0)] = steps[get_global_id(0) & 1]; }"
    assert_checked(both_ways(bench.on("intel-cpu"), source, "-cl-std=CL2.0 -w"))


@pytest.mark.parametrize("driver", ["pocl", "intel-cpu"])
def test_the_largest_work_group(bench, driver):
    bench = bench.on(driver)
    report = bench.python(
        """
        size = context.devices[0].max_work_group_size
        source = '''kernel void extremes(global const int *in, global int *out, local int *low, local int *high) {
            int lane = get_local_id(0);
            low[lane] = high[lane] = in[lane];
            for (int step = get_local_size(0) / 2; step; step /= 2) {
                barrier(CLK_LOCAL_MEM_FENCE);
                if (lane < step && low[lane + step] < low[lane]) low[lane] = low[lane + step];
                if (lane < step && high[lane + step] > high[lane]) high[lane] = high[lane + step];
            }
            if (!lane) out[0] = low[0], out[1] = high[0];
        }'''
        numbers = np.random.default_rng(1).integers(-9999, 9999, size, "i4")
        given, out = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=numbers), cl.Buffer(context, 0, 8)
        program = cl.Program(context, source).build("-w", cache_dir=False)
        program.extremes(queue, (size,), (size,), given, out, *[cl.LocalMemory(4 * size)] * 2)
        cl.enqueue_copy(queue, got := np.zeros(2, "i4"), out)
        assert list(got) == [numbers.min(), numbers.max()]
        """,
        sanitize=True,
    )
    assert report.program_status == 0, bench.output
    assert_checked(report)


@pytest.fixture
def silent_driver(monkeypatch):
    """Makes a driver say that a kernel uses no local memory, as PoCL 5 does."""
    query = Process.query

    def answer(self, name, *arguments):
        return bytes(8) if name == "CL_KERNEL_LOCAL_MEM_SIZE" else query(self, name, *arguments)

    monkeypatch.setattr(Process, "query", answer)


@pytest.mark.parametrize(("spare", "is_checked"), [(4, False), (128, True)])
@pytest.mark.usefixtures("silent_driver")
def test_local_memory_is_added_up_if_the_driver_does_not(bench, spare, is_checked):
    code = f"""
        cl_kernel k = kernel_from("kernel void k(global int *out, local int *tile) {{ local int more[64];"
            "if (!get_local_id(0)) more[1] = tile[1] = 7;"
            "if (get_global_id(0) < 4) barrier(CLK_LOCAL_MEM_FENCE);"
            "out[get_global_id(0)] = more[1] + tile[1]; }}");
        cl_ulong all;
        clGetDeviceInfo(device, CL_DEVICE_LOCAL_MEM_SIZE, sizeof all, &all, NULL);
        clSetKernelArg(k, 0, sizeof buffer, &buffer), clSetKernelArg(k, 1, all - 256 - {spare}, NULL);
        EXPECT(!clEnqueueNDRangeKernel(queue, k, 1, NULL, &(size_t){{4}}, &(size_t){{4}}, 0, NULL, NULL));
    """
    report = bench.on("oclgrind").c(code, checks=["barriers"])
    assert (report.program_status, "it leaves no local memory" in clinic.render(report)) == (0, not is_checked)
    assert report.sanitized.fully == is_checked


@pytest.mark.parametrize("driver", ["pocl", "intel-cpu"])
def test_a_kernel_that_takes_all_local_memory(bench, driver):
    bench = bench.on(driver)
    report = bench.python(
        """
        source = '''kernel void k(global int *out, local int *tile, int last) {
            if (!get_local_id(0)) tile[last] = 7;
            if (get_global_id(0) < 4) barrier(CLK_LOCAL_MEM_FENCE);
            out[get_global_id(0)] = tile[last];
        }'''
        size, out = context.devices[0].local_mem_size, cl.Buffer(context, 0, 16)
        program = cl.Program(context, source).build("-w", cache_dir=False)
        program.k(queue, (4,), (4,), out, cl.LocalMemory(size), np.int32(size // 4 - 1))
        cl.enqueue_copy(queue, got := np.zeros(4, "i4"), out)
        assert list(got) == [7] * 4
        """,
        sanitize=True,
    )
    assert report.program_status == 0, bench.output
    assert_unchecked(report, "it leaves no local memory for the check of its barriers")


READ_ONLY = """kernel void k(global int *in, global int *data) {
    in[get_global_id(0)] = 7;
    mem_fence(CLK_GLOBAL_MEM_FENCE);
    data[get_global_id(0)] = ((volatile global int *)in)[get_global_id(0)];
}"""
MISALIGNED = """kernel void k(global const char *in, global int *data, int n) {
    data[get_global_id(0)] = *(global const int *)(in + n / 64 + get_global_id(0));
}"""


@pytest.mark.parametrize(("source", "rule"), [(READ_ONLY, "access-forbidden"), (MISALIGNED, "misaligned-access")])
def test_an_access_in_bounds_is_reported_and_carried_out(bench, source, rule):
    if rule == "misaligned-access":
        bench = bench.on("pocl")  # on a GPU the plain kernel faults
    assert rule in rules(both_ways(bench, source, "-w"))


# `half_` is the first half of `data`, so the driver's result is known although the kernel overruns it.
OVERRUN = "kernel void k(global int *half_) {{\n    half_[get_global_id(0)] = 5;{}\n}}\n"


@pytest.mark.parametrize(
    ("comment", "ignore", "checks"),
    [("", ["access-out-of-bounds"], []), ("", [], ["division"]), (" // clinic: ignore[access-out-of-bounds]", [], [])],
)
def test_a_rule_that_is_off_changes_nothing(bench, comment, ignore, checks):
    ignore = [*ignore, "buffer-size-miscounted"]
    assert_clean(both_ways(bench, OVERRUN.format(comment), "-w", ignore=ignore, checks=checks))


def test_with_that_rule_on_the_write_is_dropped(bench):
    with pytest.raises(AssertionError, match="writes element"):
        both_ways(bench.on("pocl"), OVERRUN.format(""), "-w")  # whose plain overrun shows in `data`


def test_a_dropped_write_leaves_what_a_kernel_with_a_bounds_test_does(bench):
    both_ways(bench, OVERRUN.format("").replace("    half_[", "    if (get_global_id(0) < 32) half_["), "-w")
    guarded = bench.output
    Path("k.cl").write_text(OVERRUN.format(""))
    report = bench.run("./launcher", "k.cl", "-w", sanitize=True)
    assert ("access-out-of-bounds" in rules(report), bench.output) == (True, guarded)


def test_other_threads_wait_for_a_kernel_that_takes_long_to_instrument(bench, monkeypatch):
    """Otherwise a thread waits ten seconds for the supervisor, and its call then goes on unseen."""
    instrument = InstrumentationCache.code

    def slowly(*arguments):
        if not Path("asked").exists():
            Path("asked").touch()
            time.sleep(11)
        return instrument(*arguments)

    monkeypatch.setattr(InstrumentationCache, "code", slowly)
    report = bench.c(
        """
        cl_kernel put = kernel_from("kernel void put(global int *v, int x) { *v = x; }");
        int got;
        clSetKernelArg(put, 0, sizeof buffer, &buffer), clSetKernelArg(put, 1, sizeof(int), &(int){1});
        pthread_t other;
        pthread_create(&other, NULL, launch_slow, NULL);
        while (access("asked", F_OK)) usleep(1000);
        clSetKernelArg(put, 1, sizeof(int), &(int){2});
        pthread_join(other, NULL);
        clEnqueueTask(queue, put, 0, NULL, NULL);
        clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, 4, &got, 0, NULL, NULL);
        printf("%d", got);
        """,
        before="""
        void *launch_slow(void *unused) {
            cl_command_queue own = clCreateCommandQueue(context, device, 0, &err);
            cl_kernel slow = kernel_from("kernel void slow(void) {}");
            clEnqueueTask(own, slow, 0, NULL, NULL);
            clFinish(own);
            return NULL;
        }
        """,
        sanitize=True,
    )
    assert bench.output == "2"
    assert_clean(report)
