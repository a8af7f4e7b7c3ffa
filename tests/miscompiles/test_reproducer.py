"""`reproduce.c` is compiled without a warning, and run on real drivers without Clinic."""

import math
import re
import struct
import subprocess

import numpy as np
import pytest
from launches import prepared, spec_of
from made_miscompiles import reduced_of, required
from support import environment_for, with_drivers

from clinic.api import constants as cl
from clinic.api.images import IMAGE_TYPES, Format
from clinic.launch.model import (
    BufferArgument,
    ImageArgument,
    LocalArgument,
    NullArgument,
    SamplerArgument,
    Storage,
    SvmArgument,
    ValueArgument,
)
from clinic.launch.numbers import FLOATS, INTEGERS
from clinic.miscompiles.bundle.c_checks import check_call, check_functions
from clinic.miscompiles.bundle.c_data import definition
from clinic.miscompiles.bundle.reproducer import reproducer
from clinic.miscompiles.model import RequiredValue
from clinic.reference.model import Freedom
from clinic.reference.values import Interval, contains

HEADERS = "#define CL_TARGET_OPENCL_VERSION 120\n" + "".join(
    f"#include <{each}.h>\n" for each in ("CL/cl", "math", "stdio", "string")
)
RGBA_UINT8 = Format(0x10B5, 0x10DA)


def compiled(folder, text):
    (folder / "reproduce.c").write_text(text)
    command = ["cc", "-std=c99", "-Wall", "-Wextra", "-Werror", "reproduce.c", "-o", "reproduce", "-lOpenCL"]
    subprocess.run(command, check=True, cwd=folder)
    return str(folder / "reproduce")


def ran(program, driver, *arguments):
    environment = environment_for(driver) if isinstance(driver, str) else driver
    done = subprocess.run([program, *arguments], env=environment, capture_output=True, text=True, check=False)
    return done.returncode, done.stdout + done.stderr


def between(low, high, **more):
    return Interval(low, high, Freedom.ACCURACY, **more)


def test_a_wrong_result_and_the_choice_of_a_device(tmp_path):
    spec = spec_of("kernel void k(global int *out) { out[0] = 7; out[1] = 8; }", 1, out=np.zeros(2, "i4"))
    program = compiled(tmp_path, reproducer(reduced_of(spec, required(spec, "out", "int", 7, -9), "rusticl")))
    both = with_drivers(tmp_path, "intel-cpu", "rusticl")
    status, output = ran(program, both)
    assert (status, "llvmpipe" in output) == (1, True), output
    assert re.findall(r"out\[.*", output) == ["out[1]: expected -9, actual 8"]
    for status, output in (ran(program, both, "Intel"), ran(program, "intel-cpu")):
        assert (status, "llvmpipe" in output) == (1, False), output
    assert ran(program, "rusticl", "Intel")[0] == ran(program, with_drivers(tmp_path / "vendors"))[0] == 77


def test_a_failing_call_is_no_wrong_result(tmp_path):
    spec = spec_of("kernel void k(global int *out) { *out = 1; }", 1 << 20, 1 << 20, out=np.zeros(1, "i4"))
    status, output = ran(compiled(tmp_path, reproducer(reduced_of(spec, required(spec, "out", "int", 1)))), "rusticl")
    assert (status, "clEnqueueNDRangeKernel" in output) == (2, True), output


def test_buffers_values_and_the_range(tmp_path):
    source = """
        typedef struct { char tag; float2 at; short signed_[3]; } Item;
        kernel void k(global int *out, global int *same, global int *part, constant float3 *points, Item item,
                      local int *scratch, global int *absent, ulong status) {
            if (get_global_id(0) != 5 || get_global_id(1) != 3) return; // "??/ %s \\\\ $source
            scratch[1] = part[1];
            out[0] += 10;
            out[1] = same[0];
            out[2] = scratch[1] + (absent == 0);
            out[3] = points[1].z + item.tag + item.at.y + item.signed_[2];
            out[4] = status >> 40;
            part[0] = get_global_size(0) * SCALE;
        }"""
    memory = np.zeros(260, "i4")
    memory[[0, 257]] = 1, 20
    spec = spec_of(
        source,
        (4, 2),
        options="-DSCALE=100",
        storages=[Storage.holding(memory.tobytes())],
        out=BufferArgument(0, 0, 1040),
        same=BufferArgument(0, 0, 1040),
        part=BufferArgument(0, 1024, 16, cl.MEM_READ_WRITE),
        points=np.array([0, 0, 0, 0, 0, 0, 1000, 0], "f4"),
        item=ValueArgument(struct.pack("<b7x2f3h2x", -1, 0, 30, 0, 0, -200)),
        scratch=LocalArgument(8),
        absent=NullArgument(),
        status=np.uint64(77 << 40),
    )._replace(offset=(2, 3))
    values = [*required(spec, "out", "int", 11, 11, 21, 829, 77), *required(spec, "part", "int", 400)]
    text = reproducer(reduced_of(spec, values))
    assert "cl_int out_data[260] = {1, [257] = 20};" in text
    status, output = ran(compiled(tmp_path, text), "intel-cpu")
    assert status == 0, output  # each run starts from the inputs, or `out[0]` would grow


def test_images_of_every_type_and_a_sampler(tmp_path):
    coordinates = {1: "1", 2: "(int2)(1, 0)", 3: "(int4)(1, 0, 1, 0)"}
    parameters, reads, storages, images = [], [], [], {}
    for at, (image_type, (_, kernel_type, axes)) in enumerate(IMAGE_TYPES.items()):
        pixels = np.arange(4 << len(axes), dtype="u1") + 10 * at
        images[f"i{at}"] = ImageArgument(at, image_type, RGBA_UINT8, (2,) * len(axes))
        storages.append(Storage.holding(pixels.tobytes()))
        parameters.append(f"read_only {kernel_type} i{at}")
        reads.append(f"out[{at}] = read_imageui(i{at}, {coordinates[len(axes)]}).y;")
    source = f"""
        kernel void k({", ".join(parameters)}, write_only image2d_t written, sampler_t sampler, global uint *out) {{
            {" ".join(reads)}
            out[6] = read_imageui(i3, sampler, (float2)(1.75f, 0.25f)).x;
            write_imageui(written, (int2)(1, 0), (uint4)(1, 2, 3, 4));
        }}"""
    spec = spec_of(
        source,
        1,
        storages=[*storages, Storage(8, cl.MEM_WRITE_ONLY, bytes(8))],
        **images,
        written=ImageArgument(6, cl.MEM_OBJECT_IMAGE2D, RGBA_UINT8, (2, 1)),
        sampler=SamplerArgument(True, cl.ADDRESS_REPEAT),
        out=np.zeros(7, "u4"),
    )
    values = required(spec, "out", "uint", 5, 15, 25, 35, 61, 71, 34)
    values += required(spec, "written", "uchar", 0, 0, 0, 0, 1, 2, 3, 4)
    status, output = ran(compiled(tmp_path, reproducer(reduced_of(spec, values))), "intel-cpu")
    assert status == 0, output


@pytest.mark.parametrize(("reference", "function"), [("intel-cpu", "clSVMAlloc"), ("rusticl", "clCreateBuffer")])
def test_shared_memory_becomes_a_buffer_if_a_driver_has_none(tmp_path, reference, function):
    spec = spec_of(
        "kernel void k(global int *p) { p[0] += p[-1]; }",
        1,
        storages=[Storage.holding(np.array([3, 4], "i4").tobytes())],
        p=SvmArgument(0, 4),
    )
    if reference == "rusticl":  # a buffer does not reach the bytes before its start
        spec = spec._replace(program=spec.program._replace(source=b"kernel void k(global int *p) { p[0] += 3; }"))
    text = reproducer(reduced_of(spec, required(spec, "p", "int", 7), "pocl", reference))
    status, output = ran(compiled(tmp_path, text), reference)
    assert (status, function in text) == (0, True), output


def test_options_that_only_one_driver_takes(tmp_path):
    options = "-cl-intel-no-prera-scheduling"
    spec = spec_of("kernel void k(global int *out) { *out = 1; }", 1, options=options, out=np.zeros(1, "i4"))
    text = reproducer(reduced_of(spec, required(spec, "out", "int", 1), "intel-cpu", "rusticl"))
    assert (options in text, ran(compiled(tmp_path, text), "rusticl")[0]) == (True, 0)


def test_a_result_that_is_rarely_wrong_gets_more_runs():
    spec = spec_of("kernel void k(global int *out) { *out = 1; }", 1, out=np.zeros(1, "i4"))
    texts = (reproducer(reduced_of(spec, required(spec, "out", "int", 1), runs=32, wrong_runs=n)) for n in (32, 16, 1))
    always, often, rarely = (int(re.search(r"#define RUNS (\d+)", each)[1]) for each in texts)
    assert 1 < always < often < rarely
    assert (31 / 32) ** rarely < 1e-6


def test_the_data_has_exactly_the_bytes_of_the_inputs(tmp_path):
    scalars = [each.name for each in (*INTEGERS, *FLOATS)]
    types = [*scalars, "float3", "uchar16", "Mixed", "Packed", "Either"]
    source = f"""
        #pragma OPENCL EXTENSION cl_khr_fp16 : enable
        typedef struct {{ char c; double d; struct {{ half h; float f[2][3]; }} inner[2]; uchar3 errno; }} Mixed;
        typedef struct __attribute__((packed)) {{ char c; long l; }} Packed;
        typedef union {{ float f; char c[6]; }} Either;
        kernel void k({", ".join(f"global {each} *p{at}" for at, each in enumerate(types))}) {{}}"""
    arguments = {f"p{at}": np.zeros(1, "u1") for at in range(len(types))}
    layouts = prepared(spec_of(source, 1, **arguments), "intel-cpu").types
    assert all(layouts)
    random = np.random.default_rng(1)
    special = [-0.0, math.inf, -math.inf, math.nan, 1e-45, 0.1, 1e22, 2.0**24, 7.038531e-26, 3.4028235e38]
    cases = []
    for layout in (*layouts, None):
        size = layout.size if layout else 3
        sparse = random.integers(0, 256, 9 * size, "u1") * (random.random(9 * size) < 0.05)
        least = (bytes(size - 1) + b"\x80") * 2
        cases += [(layout, each) for each in (random.bytes(20 * size), b"\xff" * size, least, sparse.tobytes())]
        cases += [(layout, bytes(size)), (layout, random.bytes(size + 1))]
    cases += [(layouts[scalars.index(name)], np.array(special, name[0]).tobytes()) for name in ("float", "double")]
    defined = (definition(f"v{at}", *each, is_array=bool(at % 2)) for at, each in enumerate(cases))
    writes = "".join(f"fwrite(&v{at}, sizeof v{at}, 1, stdout);\n" for at in range(len(cases)))
    program = compiled(tmp_path, HEADERS + "\n".join(defined) + f"\nint main(void) {{\n{writes}}}\n")
    assert subprocess.check_output([program]) == b"".join(data for _, data in cases)


def test_the_checks_allow_just_what_clinic_allows(tmp_path):
    cases = []
    for scalar in INTEGERS:
        numbers = [scalar.least, 0, 5, 6, 7, scalar.most]
        sets = [*numbers, between(5, 6), between(scalar.least - 1, 5), between(6, scalar.most + 1)]
        cases += [(scalar, allowed, given) for allowed in sets for given in numbers]
    for scalar in FLOATS:
        numbers = [0.0, -0.0, math.nan, math.inf, -math.inf, scalar.from_bits(1), scalar.converted(0.1), -1.0, 1.0]
        sets = [*numbers, between(-0.0, 0.0), between(1 + 1e-9, math.inf), between(-1.0, 0.1, may_be_nan=True)]
        cases += [(scalar, allowed, given) for allowed in sets for given in numbers]
    values = [RequiredValue(0, 0, scalar, f"v{at}", *rest) for at, (scalar, *rest) in enumerate(cases)]
    calls = "".join(f"{check_call(each, f'&(cl_ulong){{{each.scalar.to_bits(each.given)}u}}')};\n" for each in values)
    program = compiled(tmp_path, HEADERS + "\n".join(check_functions(values)) + f"\nint main(void) {{\n{calls}}}\n")
    wrong = re.findall(r"(?m)^v\d+", subprocess.check_output([program], text=True))
    assert wrong == [each.name for each in values if not contains(each.allowed, each.given)]
