"""What `--record` saves of each kind of argument, and that it leaves the program as it is."""

import struct

import numpy
import pytest
from layers import run_over
from recorded_runs import assert_bumps_are_right, compiled, expected_by, integers, left_out, messages, record, snippet
from support import alarms, assert_clean, text_at

from clinic.api import constants as cl
from clinic.launch.model import BufferArgument, LocalArgument, NullArgument, SamplerArgument, SvmArgument
from clinic.recording.reader import open_recording

PIXELS = bytes(index % 251 for index in range(4096))


def check_mixed_arguments(recording):
    task, ranged = (each for each in recording.launches if each.spec.kernel == "mixed")
    assert (task.spec.global_size, task.spec.local_size, task.spec.offset) == ((1,), (1,), None)
    assert (ranged.spec.global_size, ranged.spec.local_size, ranged.spec.offset) == ((1,), None, (1,))
    arguments = task.spec.arguments
    assert arguments["whole"] == arguments["again"] == BufferArgument(0, 0, 8192)
    assert arguments["part"][:3] == (0, 4096, 64)
    assert (arguments["none"], arguments["scratch"]) == (NullArgument(), LocalArgument(48))
    assert arguments["pair"].data == struct.pack("i5f", 7, 1, 2, 3, 4, 5)
    assert ranged.spec.arguments["pair"].data == struct.pack("i5f", 8, 1, 2, 3, 4, 5)
    assert task.storage_ids == ranged.storage_ids
    assert ranged.spec.storages[0].content == task.result.contents[0]
    assert ranged.result.contents[0][4096:4104] == struct.pack("2i", 9, 10)
    assert text_at(task.location).startswith("OK(clEnqueueTask(")
    assert task.spec.storages[0].initialised == ranged.spec.storages[0].initialised == ((8, 32),)
    download = next(each for each in recording.downloads if each.storage_id == task.storage_ids[0])
    assert (download.after_launch, download.start, download.end) == (ranged.number, 4096, 4104)
    assert download.initialised == ((8, 32),) and "clEnqueueReadBuffer" in text_at(download.location)


def check_images(recording):
    images, on_buffer = (each for each in recording.launches if each.spec.kernel in ("images", "on_buffer"))
    *inputs, output = images.spec.storages
    assert [each.content[:] for each in inputs] == [PIXELS[:size] for size in (20, 60, 60, 120, 240, 60)]
    assert images.spec.arguments["sampler"] == SamplerArgument(False, cl.ADDRESS_CLAMP, cl.FILTER_NEAREST)
    assert images.spec.arguments["volume"].sides == (5, 3, 4)
    assert (output.initialised, images.result.contents[-1][:]) == ((), PIXELS[1:61])
    rows = [(each.start, each.end) for each in recording.downloads if each.storage_id == images.storage_ids[-1]]
    assert rows == [(24, 32), (44, 52)]
    assert on_buffer.spec.storages[0].content[:] == PIXELS[:64]


def test_every_kind_of_memory_is_recorded(any_bench):
    report, recording = record(any_bench, compiled(any_bench, "memories"))
    assert_clean(report)
    assert (recording.omissions, messages(report), recording.program_status) == ([], [], 0)
    bumps = assert_bumps_are_right(recording)
    shared = [{"svm": 5, "usm": 6}[word] for word in any_bench.output.split() if word in ("svm", "usm")]
    assert list(map(expected_by, bumps)) == [1, 2, 3, 4, *shared]
    for launch in bumps[4:]:
        is_svm = expected_by(launch) == 5
        assert launch.spec.arguments["v"] == SvmArgument(0, 256 if is_svm else 0)
        assert launch.spec.storages[0].initialised == ((0, 512 if is_svm else 256),)
    check_mixed_arguments(recording)
    check_images(recording)


def test_launches_are_recorded_in_every_order(any_bench):
    report, recording = record(any_bench, compiled(any_bench, "orders"))
    assert_clean(report)
    launches = assert_bumps_are_right(recording)
    assert [each.number for each in launches] == list(range(1, int(any_bench.output.split()[-1]) + 1))


def test_no_other_thread_comes_between_a_launch_and_its_reads(bench):
    before = """
        static cl_mem values;
        static void *launch_often(void *own) {
            SET(own, 0, values);
            for (int i = 0; i < 100; i++) clRetainKernel(own), launch_bump(queue, own, 0, NULL, NULL);
            return NULL;
        }
    """
    body = """
        pthread_t threads[3];
        values = buffer_of(0, 0);
        for (int i = 0; i < 3; i++)
            pthread_create(&threads[i], NULL, launch_often, clCreateKernel(bumping, "bump", NULL));
        for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
        expect_values(queue, values, 300);
    """
    _, recording = record(bench, snippet(bench, body, before), launches=range(1, 300, 3))
    inputs = [integers(each, each.spec.storages[0].content) for each in recording.launches]
    outputs = [integers(each, each.result.contents[0]) for each in recording.launches]
    assert (len(inputs), outputs) == (100, [{value + 1} for (value,) in inputs])


def test_recording_works_with_the_other_options(bench):
    options = {"checks": ["bounds"], "trace": "trace.json", "as_gpu": True, "heal": True}
    report, recording = record(bench, compiled(bench, "orders"), **options)
    assert (alarms(report), report.program_status, recording.is_sanitized) == ([], 0, True)
    assert len(assert_bumps_are_right(recording)) == int(bench.output)


def test_a_driver_that_runs_commands_in_its_flush_does_not_deadlock(bench):
    body = """
        cl_mem values = buffer_of(1, 0);
        cl_event gates[2] = {clCreateUserEvent(context, NULL), clCreateUserEvent(context, NULL)};
        OK(clEnqueueMarkerWithWaitList(queue, 2, gates, NULL) || clSetUserEventStatus(gates[1], CL_COMPLETE));
        bump(queue, values, 1, NULL, NULL);
        OK(clSetUserEventStatus(gates[0], CL_COMPLETE));
        expect_values(queue, values, 2);
    """
    report, recording = record(bench.on("oclgrind"), snippet(bench, body))
    assert (report.program_status, len(assert_bumps_are_right(recording))) == (0, 1)


def test_a_command_that_waits_for_the_launching_thread_does_not_deadlock(bench):
    before = """
        static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
        static void take_lock(void *unused) { pthread_mutex_lock(&lock); pthread_mutex_unlock(&lock); }
    """
    body = """
        cl_mem values = buffer_of(1, 0);
        pthread_mutex_lock(&lock);
        OK(clEnqueueNativeKernel(queue, take_lock, NULL, 0, 0, NULL, NULL, 0, NULL, NULL));
        for (int i = 1; i < 4; i++) bump(queue, values, i, NULL, NULL);
        pthread_mutex_unlock(&lock);
        expect_values(queue, values, 4);
    """
    _, recording = record(bench.on("pocl"), snippet(bench, body, before))  # which has native kernels
    assert [each.number for each in assert_bumps_are_right(recording)] == [1, 2, 3]
    assert left_out(recording) == {("(native kernel)", "unsupported", "it is a function of the host"): 1}


@pytest.mark.parametrize("driver", ["pocl", "intel-cpu"])
def test_a_launch_that_a_user_event_cancels_is_left_out(bench, driver):
    body = """
        cl_event event, gate = clCreateUserEvent(context, NULL);
        bump(queue, buffer_of(1, 0), 1, gate, &event);
        OK(clSetUserEventStatus(gate, CL_OUT_OF_RESOURCES));
        EXPECT(clWaitForEvents(1, &event) == CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
        bump(queue, buffer_of(3, 0), 3, NULL, NULL);
    """
    report, recording = record(bench.on(driver), snippet(bench, body))
    assert (report.program_status, [each.number for each in assert_bumps_are_right(recording)]) == (0, [2])
    assert ["cancelled" in each.reason for each in recording.omissions] == [True]


def test_printed_text_is_recorded_and_still_printed(any_bench):
    program = compiled(any_bench, "prints")
    bare = any_bench.shell(program).stdout
    _, recording = record(any_bench, program)
    assert [line for line in any_bench.output.splitlines() if not line.startswith("MESA")] == bare.splitlines()
    printed = [each.result.printed for each in recording.launches]
    assert printed == [b"kernel 1 0.5 x\n", b"", b"kernel 3 1.5 x\n", b"kernel 4 2.0 x\n"]


# Each launch loads a new library that writes a line, as on PoCL 5: first in the calling thread, then in another.
LOADING_LAYER = r"""
#include <pthread.h>
static int launches;
static void *load_and_speak(void *unused) {
    void (*speak)(const char *) = dlsym(dlopen(launches == 1 ? "./first" : "./second", RTLD_LAZY), "speak");
    speak(launches == 1 ? "1\n" : "2\n");
    return NULL;
}
cl_int clEnqueueTask(cl_command_queue queue, cl_kernel kernel, cl_uint count, const cl_event *list, cl_event *event) {
    pthread_t worker;
    if (++launches == 1) load_and_speak(NULL);
    else if (!pthread_create(&worker, NULL, load_and_speak, NULL)) pthread_join(worker, NULL);
    return NEXT(clEnqueueTask)(queue, kernel, count, list, event);
}
"""


@pytest.mark.parametrize("binding", ["lazy", "now"])
def test_text_from_a_library_that_the_driver_loads_during_the_launch_is_recorded(bench, binding):
    """The program loads the same code and calls it after each launch. That text is not the kernel's."""
    bench = bench.on("oclgrind")
    speaker = "#include <unistd.h>\nvoid speak(const char *line) { write(1, line, 2); }"
    for name in ("first.c", "second.c", "hosts.c"):
        bench.compile(speaker, "-shared", "-fPIC", f"-Wl,-z,relro,-z,{binding}", name=name, libraries=())
    code = r"""
        extern void *dlopen(const char *, int), *dlsym(void *, const char *);
        cl_kernel say = kernel_from("kernel void say(int n) { if (n < 0) printf(\"never\"); }");
        for (int n = 0; n < 2; n++) {
            EXPECT(!clSetKernelArg(say, 0, sizeof n, &n) && !clEnqueueTask(queue, say, 0, NULL, NULL));
            ((void (*)(const char *))dlsym(dlopen("./hosts", 1), "speak"))("h\n");
            clFinish(queue);
        }
    """
    run_over(bench, LOADING_LAYER, code, record="run.clinic")
    assert bench.output.split() == ["1", "h", "2", "h"]
    assert [each.result.printed for each in open_recording("run.clinic").launches] == [b"1\n", b"2\n"]


def test_counts_and_errors_are_as_without_recording(bench):
    body = """
        cl_mem values = buffer_of(1, CL_MEM_HOST_NO_ACCESS);
        cl_kernel own = clCreateKernel(bumping, "bump", NULL);
        cl_event event, gate = clCreateUserEvent(context, NULL);
        int one = 1;
        SET(own, 0, values), SET(own, 1, one);
        printf("%d\\n", clEnqueueNDRangeKernel(queue, own, 1, NULL, SIZE(COUNT), SIZE(1 << 20), 0, NULL, NULL));
        printf("%d\\n", clEnqueueNDRangeKernel(queue, own, 1, NULL, SIZE(COUNT), SIZE(1 << 20), 1, &gate, NULL));
        OK(clFinish(queue));
        bump(queue, values, 1, NULL, NULL);
        bump(queue, values, 2, gate, &event);
        OK(clSetUserEventStatus(gate, CL_COMPLETE) || clFinish(queue));
        cl_uint counts[4];
        for (int tries = 0; tries < 200; tries++, usleep(10000)) { /* the driver's threads release theirs late */
            clGetEventInfo(event, CL_EVENT_REFERENCE_COUNT, sizeof *counts, counts, NULL);
            clGetMemObjectInfo(values, CL_MEM_REFERENCE_COUNT, sizeof *counts, counts + 1, NULL);
            clGetCommandQueueInfo(queue, CL_QUEUE_REFERENCE_COUNT, sizeof *counts, counts + 2, NULL);
            clGetContextInfo(context, CL_CONTEXT_REFERENCE_COUNT, sizeof *counts, counts + 3, NULL);
            if (argc > 1 && counts[0] + counts[1] + counts[2] + counts[3] == atoi(argv[1])) break;
            if (argc == 1 && tries == 30) break;
        }
        printf("%u\\n", counts[0] + counts[1] + counts[2] + counts[3]);
    """
    program = snippet(bench, body)
    bare = bench.shell(program).stdout
    _, recording = record(bench, program, bare.split()[-1])
    assert bench.output == bare
    assert [each.number for each in assert_bumps_are_right(recording)] == [1, 2]
    assert recording.omissions == []


@pytest.mark.parametrize(
    ("fault", "options"), [("*(volatile global int *)8 = 1", {}), ("while (*v) {}", {"timeout": 6})]
)
def test_the_inputs_of_a_launch_that_never_ends_are_recorded(bench, fault, options):
    """The launch waits for a user event, so the guard cannot wait for its inputs."""
    body = f"""
        cl_kernel own = kernel_from("kernel void bump(volatile global int *v, int expected) {{ {fault}; }}");
        cl_event gate = clCreateUserEvent(context, NULL);
        cl_mem values = buffer_of(5, 0);
        SET(own, 0, values);
        launch_bump(queue, own, 5, gate, NULL);
        OK(clSetUserEventStatus(gate, CL_COMPLETE));
    """
    report, recording = record(bench, snippet(bench, body), **options)
    (launch,) = recording.launches
    assert (launch.result, launch.spec.storages[0].content[:8]) == (None, struct.pack("2i", 5, 5))
    assert messages(report) == ["the recording has the inputs of 1 launch, but not the outputs"]
    assert recording.program_status > 128  # as a shell gives a signal


def test_the_inputs_of_a_repeat_that_crashes_are_recorded(bench):
    """The supervisor gets only one message for such a launch, and stores its data later."""
    body = """
        cl_kernel own = kernel_from("kernel void bump(volatile global int *v, int expected) {"
                                    "    v[get_global_id(0) + (expected == 9 ? 1L << 50 : 0)]++; }");
        cl_mem values = buffer_of(1, 0);
        SET(own, 0, values);
        for (int i = 1; i < 10; i++) clRetainKernel(own), launch_bump(queue, own, i, NULL, NULL);
    """
    _, recording = record(bench, snippet(bench, body))
    inputs = [integers(each, each.spec.storages[0].content) for each in recording.launches]
    assert inputs == [{value} for value in range(1, 10)]
    # On a GPU the process survives, and the launch's result is the driver's error.
    assert [each.number for each in recording.launches if not each.result or each.result.error] == [9]


def test_pyopencl_and_large_memory(bench):
    script = """
        program = cl.Program(context, '''
            kernel void twice(global uint *v) { v[get_global_id(0)] *= 2; }
            kernel void look(read_only image2d_t image, global uint *v) { *v = read_imageui(image, (int2)(1, 0)).x; }
        ''').build()
        values = np.arange(2_500_001, dtype=np.uint32)
        buffer = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=values)
        program.twice(queue, values.shape, None, buffer)
        image_format = cl.ImageFormat(cl.channel_order.R, cl.channel_type.UNSIGNED_INT32)
        image = cl.Image(context, cl.mem_flags.COPY_HOST_PTR, image_format, (1500, 1000), hostbuf=values[:1_500_000])
        program.look(queue, (1,), None, image, buffer.get_sub_region(1 << 20, 4)).wait()
    """

    assert alarms(bench.python(script, record="python.clinic")) == []
    twice, look = open_recording(bench.folder / "python.clinic").launches
    values = numpy.arange(2_500_001, dtype=numpy.uint32)
    assert (twice.spec.storages[0].content[:], twice.result.contents[0][:]) == (
        values.tobytes(),
        (2 * values).tobytes(),
    )
    assert text_at(twice.location).startswith("program.twice(")
    assert look.spec.storages[0].content[:] == values[:1_500_000].tobytes()
    assert look.result.contents[1][:] == bytes(1 << 20) + struct.pack("I", 1) + bytes(values.nbytes - (1 << 20) - 4)
