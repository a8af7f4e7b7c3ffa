"""The host's side of `--sanitize`: the program cannot tell, and what it writes counts."""

import textwrap

from layers import run_over
from support import alarms, assert_clean, notes, only, rules

LAUNCH = "#define LAUNCH(q, k, n, ...) EXPECT(!clEnqueueNDRangeKernel(q, k, 1, NULL, &(size_t){n}, NULL, __VA_ARGS__))"


def test_the_program_cannot_tell(any_bench):
    code = """
        static char text[1 << 20], *binary = text;
        cl_uint number;
        cl_ulong start, end;
        cl_event done;
        size_t size;
        cl_command_queue timed = clCreateCommandQueue(context, device, CL_QUEUE_PROFILING_ENABLE, &err);
        clEnqueueFillBuffer(timed, buffer, &(float){3}, 4, 0, sizeof data, 0, NULL, NULL);
        clSetKernelArg(kernel, 1, 4, &(float){2});
        LAUNCH(timed, kernel, 256, 0, NULL, &done);
        clEnqueueReadBuffer(timed, buffer, CL_TRUE, 0, sizeof data, data, 1, &done, NULL);
        clGetKernelInfo(kernel, CL_KERNEL_NUM_ARGS, sizeof number, &number, NULL);
        EXPECT(number == 2 && data[0] == 6 && data[255] == 6);
        clGetEventInfo(done, CL_EVENT_COMMAND_TYPE, sizeof number, &number, NULL);
        EXPECT(number == CL_COMMAND_NDRANGE_KERNEL);
        EXPECT(!clGetEventProfilingInfo(done, CL_PROFILING_COMMAND_START, 8, &start, NULL));
        EXPECT(!clGetEventProfilingInfo(done, CL_PROFILING_COMMAND_END, 8, &end, NULL) && start <= end);
        clGetProgramInfo(program, CL_PROGRAM_SOURCE, sizeof text, text, NULL);
        EXPECT(!strcmp(text, SOURCE));
        clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL);
        clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL);
        EXPECT(size && !memmem(text, size, "clinic_", 7));
        clReleaseEvent(done);
    """
    report = any_bench.c(code, before=LAUNCH, sanitize=True)
    assert_clean(report)
    assert report.sanitized.fully == 1


def test_nothing_of_clinics_keeps_a_context_alive(bench):
    code = """
        clSetContextDestructorCallback(context, on_gone, NULL);
        cl_mem fresh = clCreateBuffer(context, 0, 4, NULL, &err);
        cl_kernel k = kernel_from("kernel void k(global int *v) { *v = 1; }");
        clSetKernelArg(k, 0, sizeof fresh, &fresh);
        LAUNCH(queue, k, 1, 0, NULL, NULL);
        clFinish(queue), clReleaseContext(context), clReleaseKernel(k), clReleaseKernel(kernel);
        clReleaseProgram(program), clReleaseMemObject(image), clReleaseMemObject(buffer), clReleaseMemObject(fresh);
        clReleaseCommandQueue(queue), queue = NULL;
        while (!gone) usleep(1000);
    """
    before = LAUNCH + "\nstatic volatile int gone; static void on_gone(cl_context c, void *unused) { gone = 1; }"
    assert_clean(bench.c(code, before=before, sanitize=True, timeout=100))


def test_a_launch_that_outlives_its_context_is_still_read(bench):
    """Intel's driver gives no new queue in a context that the program has released."""
    code = """
        cl_kernel k = kernel_from("kernel void k(global volatile int *v, int n) { while (n--) v[0]++; v[256] = 1; }");
        clSetKernelArg(k, 0, sizeof buffer, &buffer), clSetKernelArg(k, 1, 4, &(int){1 << 28});
        LAUNCH(queue, k, 1, 0, NULL, NULL), clFlush(queue);
        clSetMemObjectDestructorCallback(buffer, on_gone, NULL);
        clReleaseKernel(k), clReleaseKernel(kernel), clReleaseProgram(program);
        clReleaseMemObject(image), clReleaseMemObject(buffer), clReleaseCommandQueue(queue), clReleaseContext(context);
        while (!called) usleep(1000);
        set_up(), clEnqueueTask(queue, kernel, 0, NULL, NULL);
    """
    before = LAUNCH + "\nstatic volatile int called; static void on_gone(cl_mem m, void *unused) { called = 1; }"
    report = bench.on("intel-cpu").c(code, before=before, checks=["bounds"], timeout=100)
    assert only(report).rule == "access-out-of-bounds"


def test_launches_behind_a_user_event_and_out_of_order(bench):
    code = """
        cl_command_queue loose = clCreateCommandQueue(context, device, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, &err);
        cl_event gate = clCreateUserEvent(context, &err), first, second;
        LAUNCH(loose, kernel, 256, 1, &gate, &first);
        LAUNCH(loose, kernel, 258, 1, &first, &second);
        clSetUserEventStatus(gate, CL_COMPLETE);
        clWaitForEvents(1, &second);
        _exit(0);
    """
    finding = only(bench.c(code, before=LAUNCH, sanitize=True))
    assert (finding.rule, finding.count) == ("access-out-of-bounds", 2)


def test_shared_virtual_memory_and_clones(bench):
    code = """
        float *shared = clSVMAlloc(context, CL_MEM_READ_WRITE, 64, 0);
        clSetKernelArgSVMPointer(kernel, 0, shared + 4);
        cl_kernel clone = clCloneKernel(kernel, &err);
        LAUNCH(queue, clone, argc > 1 ? 13 : 12, 0, NULL, NULL);
    """
    bench = bench.on("intel-cpu")
    program = bench.program(code, before=LAUNCH)
    assert_clean(bench.run(program, sanitize=True))
    assert "element 12 of `data`, which has 12" in only(bench.run(program, "more", sanitize=True)).message


def test_a_program_from_a_binary_runs_unchecked_and_its_writes_count(bench):
    code = """
        source = "kernel void put(global int *v) { *v = 7; } kernel void add(global int *v) { *v += 1; }"
        source += "// Clinic does not remember a source that may use __TIME__."
        built, v, out = cl.Program(context, source).build(), cl.Buffer(context, 0, 4), np.zeros(1, np.int32)
        cl.Program(context, context.devices, built.binaries).build().put(queue, (1,), None, v)
        built.add(queue, (1,), None, v)
        cl.enqueue_copy(queue, out, v)
        assert out[0] == 8
    """
    report = bench.python(code, sanitize=True)
    assert (report.verdict, alarms(report), notes(report).count("kernel-unchecked")) == ("unknown", [], 1)
    assert "1 sanitized kernel, but `put` ran unchecked" in report.summary


WRITES = """
    v, ones, out = cl.Buffer(context, 0, 1024), np.ones(32, np.int32), cl.Buffer(context, 0, 4)
    source = '''kernel void put(global int *v) { v[get_global_id(0)] = 1; }
        kernel void sum(global const int *v, global int *out) {
            int s = 0; for (int i = 0; i < 256; i++) s ^= v[i]; *out = s; }'''
    built = cl.Program(context, source).build()
    put, total = built.put, built.sum
    put(queue, (32,), None, v.get_sub_region(896, 128))
    cl.enqueue_copy(queue, v, ones)
    cl.enqueue_fill_buffer(queue, v, np.int32(1), 128, 128)
    cl.enqueue_copy(queue, v, v, src_offset=0, dst_offset=256, byte_count=128)
    mapped, _ = cl.enqueue_map_buffer(queue, v, cl.map_flags.WRITE, 384, 32, np.int32)
    mapped.base.release(queue)
    for start in (512, 576):
        cl.enqueue_copy(queue, v, ones, buffer_origin=(start,), host_origin=(0,), region=(64, 2), buffer_pitches=(128,))
    put(queue, (LAST,), None, v.get_sub_region(768, 128))
    total(queue, (1,), None, v, out).wait()
"""


def test_every_way_of_writing_a_buffer_counts(bench):
    bench = bench.on("pocl")  # on which a sub-buffer may start at any multiple of 128 bytes
    assert_clean(bench.python(WRITES.replace("LAST", "32"), sanitize=True))
    finding = only(bench.python(WRITES.replace("LAST", "31"), sanitize=True))
    assert (finding.rule, finding.count, finding.location.file) == ("unwritten-read", 1, "case.py")
    assert "element 223 of `v`" in finding.message


def test_a_crash_in_a_kernel_suggests_it_and_then_does_not_happen(bench):
    code = textwrap.dedent("""
        cl_kernel k = kernel_from("kernel void k(global int *v, long at) { v[at] = 1; }");
        clSetKernelArg(k, 0, sizeof buffer, &buffer), clSetKernelArg(k, 1, 8, &(long){1l << 40});
        LAUNCH(queue, k, 1, 0, NULL, NULL);
    """)
    program = bench.program(code, before=LAUNCH)
    assert "--sanitize" in only(bench.run(program)).help
    report = bench.run(program, sanitize=True)
    assert (rules(report), report.program_status) == (["access-out-of-bounds"], 0)


def test_the_error_that_follows_a_fault_on_a_gpu_suggests_it_unless_it_is_on(bench):
    bench, layer = bench.on("oclgrind"), "cl_int clFinish(cl_command_queue queue) { return CL_INVALID_COMMAND_QUEUE; }"
    code = "clEnqueueTask(queue, kernel, 0, NULL, NULL);\nreturn clFinish(queue) != 0;"
    assert only(run_over(bench, layer, code)).help.endswith("in `scale`; `clinic run --sanitize` would name the access")
    assert only(run_over(bench, layer, code, checks=["bounds"])).help.endswith("check the indices in `scale`")


def test_a_launch_from_a_callback_runs_unchecked(bench):
    before = f"""{LAUNCH}
        static volatile int called;
        static void again(cl_event e, cl_int status, void *unused) {{ LAUNCH(queue, kernel, 4, 0, 0, 0); called = 1; }}
    """
    code = """
        cl_event gate = clCreateUserEvent(context, &err), done;
        LAUNCH(queue, kernel, 4, 1, &gate, &done);
        clSetEventCallback(done, CL_COMPLETE, again, NULL), clSetUserEventStatus(gate, CL_COMPLETE), clFlush(queue);
        while (!called) usleep(1000);
    """
    report = bench.c(code, before=before, sanitize=True)
    assert (report.verdict, alarms(report), notes(report).count("kernel-unchecked")) == ("unknown", [], 1)


def test_a_miscounted_buffer_and_its_overrun_are_one_finding_against_the_host(bench):
    code = """
        cl_mem points = clCreateBuffer(context, 0, 10 * 3 * sizeof(float), NULL, &err);
        cl_kernel clear = kernel_from("kernel void k(global float3 *p) { p[get_global_id(0)] = 0; }");
        clSetKernelArg(clear, 0, sizeof points, &points);
        LAUNCH(queue, clear, 10, 0, NULL, NULL);
    """
    finding = only(bench.c(code, before=LAUNCH, sanitize=True))
    assert (finding.rule, finding.blame) == ("access-out-of-bounds", "host")


def test_a_buffer_that_is_smaller_than_one_element(bench):
    code = """
        cl_mem small = clCreateBuffer(context, 0, 4, NULL, &err);
        cl_kernel k = kernel_from("kernel void k(global int2 *p, int at) { p[at] = 0; }");
        clSetKernelArg(k, 0, sizeof small, &small), clSetKernelArg(k, 1, 4, &(int){0});
        LAUNCH(queue, k, 1, 0, NULL, NULL);
    """
    finding = only(bench.on("intel-cpu").c(code, before=LAUNCH, sanitize=True))
    assert finding.message.endswith("only 4 bytes, where one `int2` takes 8")


def test_a_race_in_a_generated_source_shows_both_lines(bench):
    code = """
        source = "kernel~void~k(global~int~*v)~{|int~old=v[1-get_local_id(0)];|v[get_local_id(0)]=old+1;}"
        v = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=np.arange(2, dtype=np.int32))
        cl.Program(context, source.replace("~", " ").replace("|", chr(10))).build().k(queue, (2,), (2,), v).wait()
    """
    finding = only(bench.python(code, sanitize=True))
    assert {"line 2 of the source", "line 3 of the source"} <= {each.title for each in finding.details}
