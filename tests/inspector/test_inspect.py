"""`clinic inspect` on one launch, its exports, and `clinic.open_recording`."""

import json
import random
import re
import struct
import subprocess
import tracemalloc
import zlib

import numpy as np
import pytest
from recordings import DEVICE, LINKED, scale_launch, write_recording, write_sample
from support import CLINIC

import clinic
from clinic.api import constants as cl
from clinic.api.images import Format
from clinic.inspector import views
from clinic.launch.model import (
    BufferArgument,
    ImageArgument,
    LaunchResult,
    LaunchSpec,
    LocalArgument,
    Storage,
    ValueArgument,
)
from clinic.recording.model import RecordedLaunch, RecordedProgram, RecordedSource

SOURCE = b"""
typedef struct { char tag; float width; float3 corners[2]; struct { short low, high; }; } Box;
kernel void k(global Box *boxes, global float *out, write_only image2d_t picture, global void *raw, Box one,
              int2 pair, local int *tile) {}
"""
BOX = np.dtype(
    {
        "names": ["tag", "width", "corners", "low", "high"],
        "formats": ["i1", "f4", ("f4", (2, 4)), "i2", "i2"],
        "offsets": [0, 4, 16, 48, 50],
        "itemsize": 64,
    }
)
PIXELS = np.arange(3 * 5 * 4, dtype=np.uint8).reshape(3, 5, 4)


def launch_of(source, arguments, storages, after, kernel="k", number=1, **more):
    spec = LaunchSpec(kernel, (8, 6), None, arguments, tuple(storages))
    program = RecordedProgram((source if isinstance(source, RecordedSource) else RecordedSource(source),))
    return RecordedLaunch(number, spec, program, DEVICE, tuple(range(len(after))), LaunchResult(tuple(after)), **more)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    boxes = np.zeros(4 * 64, np.uint8).view(BOX)
    boxes["width"], boxes["high"], boxes["corners"][:, 1, 2] = [0.1, 2, 3, 4], -7, 9
    later = np.frombuffer(bytearray(boxes.tobytes()), BOX)
    later["width"][3] = 40
    later.view(np.uint8)[1] = 0xFF  # padding
    out = np.arange(48, dtype=np.float32)
    result = out.copy()
    result[10:13], result[30], result[31] = -1, np.nan, np.inf
    raw = np.arange(6, dtype=np.int32).tobytes()
    arguments = {
        "boxes": BufferArgument(0, 0, 256),
        "out": BufferArgument(1, 0, 192),
        "picture": ImageArgument(2, cl.MEM_OBJECT_IMAGE2D, Format(0x10B6, 0x10D2), (5, 3)),
        "raw": BufferArgument(3, 8, 16, 0),
        "one": ValueArgument(boxes.tobytes()[:64]),
        "pair": ValueArgument(struct.pack("2i", -1, 2)),
        "tile": LocalArgument(64),
    }
    before = [boxes.tobytes(), out.tobytes(), bytes(60), raw]
    storages = list(map(Storage.holding, before))
    storages[1] = storages[1]._replace(initialised=((0, 160),))
    after = [later.tobytes(), result.tobytes(), PIXELS.tobytes(), raw]
    launches = [launch_of(SOURCE, arguments, storages, after, number=number) for number in (1, 4)]
    return write_recording(tmp_path_factory.mktemp("inspect") / "app.clinic", launches)


def shown(path, argument, launch=1, **options):
    return clinic.inspect(path, launch=launch, argument=argument, **options).inspection.arguments[0]


def pixels_of(file):
    data, compressed, at = file.read_bytes(), b"", 8
    while at < len(data):
        size, kind = struct.unpack_from(">I4s", data, at)
        assert zlib.crc32(data[at + 4 : at + 8 + size]) == struct.unpack_from(">I", data, at + 8 + size)[0]
        compressed += data[at + 8 : at + 8 + size] * (kind == b"IDAT")
        at += size + 12
    width, height = struct.unpack_from(">II", data, 16)
    return np.frombuffer(zlib.decompress(compressed), np.uint8).reshape(height, -1)[:, 1:].reshape(height, width, 3)


@pytest.mark.parametrize(
    ("argument", "options", "values"),
    [
        ("out[12:14]", {}, {"out[12]": (12, -1), "out[13]": (13, 13)}),
        ("1[-18:-16]", {}, {"out[30]": (30, "NaN"), "out[31]": (31, "infinity")}),
        ("out[1:3, 2]", {}, {"out[1, 2]": (10, -1), "out[2, 2]": (18, 18)}),
        ("out[1, 2]", {"width": 5}, {"out[1, 2]": (7, 7)}),
        ("boxes[::3].width", {}, {"boxes[0].width": (0.1, 0.1), "boxes[3].width": (4, 40)}),
        ("boxes[2].corners[1]", {}, {"boxes[2].corners[1]": ([0, 0, 9], [0, 0, 9])}),
        ("boxes[1].high", {}, {"boxes[1].high": (-7, -7)}),
        ("picture[2, 1]", {}, {"picture[2, 1]": ([0] * 4, [44, 45, 46, 47])}),
        ("picture(1, 2).r", {}, {"picture[2, 1].r": (0, 46)}),
        ("raw[1]", {"type": "int2"}, {"raw[1]": ([4, 5], [4, 5])}),
        ("out[0].width", {"type": "Box"}, {"out[0].width": (1, 1)}),
        ("one.corners.z", {}, {"one.corners[0].z": (0, 0), "one.corners[1].z": (9, 9)}),
        ("pair", {}, {"pair": ([-1, 2], [-1, 2])}),
    ],
)
def test_a_part_is_shown_in_its_own_type(path, argument, options, values):
    assert {each.name: (each.before, each.after) for each in shown(path, argument, **options).values} == values


@pytest.mark.parametrize("block", [8, 1 << 20])
def test_the_summary_says_what_changed_and_what_nothing_had_written(path, monkeypatch, block):
    monkeypatch.setattr(views, "BLOCK_BYTES", block)
    out = shown(path, "out")
    assert out.before == [clinic.Statistics("", 40, 0, 39, pytest.approx(19.5), 0, 0, 1)]
    assert out.after == [clinic.Statistics("", 48, -1, 47, pytest.approx(1031 / 46), 1, 1, 1)]
    assert (out.changes.count, out.changes.runs, out.changes.run_count) == (5, ["out[10:13]", "out[30:32]"], 2)
    assert np.argwhere(out.changes.map.shares).tolist() == [[1, 2], [1, 3], [1, 4], [3, 6], [3, 7]]
    assert (out.unwritten_bytes, out.untouched_bytes, out.earlier_launch) == (32, 32, None)
    assert {"out[0]", "out[10]", "out[30]"} <= {each.name for each in out.values} and not out.has_all_values
    assert shown(path, "out[:, :]").changes.within == "out[1:4, 2:8]"
    assert [each.is_unwritten for each in shown(path, "out[39:41]").values] == [False, True]
    later = shown(path, "out[39:41]", launch=4)
    assert later.earlier_launch == 1 and not any(each.is_unwritten for each in later.values)
    assert shown(path, "boxes").changes.runs == ["boxes[3]"]  # the change in the padding of the first is none


def test_every_format_shows_a_launch_and_an_argument(path):
    whole, part = clinic.inspect(path, launch=1), clinic.inspect(path, launch=1, argument="out")
    text = " ".join(clinic.render(whole).split())
    for words in ("-1.0 to 47.0, 1 NaN, 1 infinity", ".high all -7", "pair (-1, 2)", "tile local memory (64 B)"):
        assert words in text
    assert "5 of 48 elements: out[10:13], out[30:32]" in clinic.render(part)
    assert all(words in clinic.render(part, "html") for words in ("out[10:13]", '<svg class="map"'))
    document = json.loads(clinic.render(part, "json"), parse_constant=pytest.fail)
    assert document["inspection"]["arguments"][0]["after"][0]["nans"] == 1


def test_every_kind_of_argument_and_result_is_shown(tmp_path):
    path = write_sample(tmp_path / "sample.clinic")
    texts = [clinic.render(clinic.inspect(path, launch=number)) for number in (2, 4, 5)]
    assert "sum 3" in texts[0] and "ended with SIGSEGV" in texts[1] and "not recorded" in texts[2]
    arguments = clinic.open_recording(path).launch(2).arguments
    assert arguments["view"].after.shape == (2, 4, 4) and len(arguments["shared"].before) == 88
    assert [arguments[name].after for name in ("tile", "foreign", "nothing", "sampler", "pipe")] == [None] * 5
    with pytest.raises(clinic.ClinicError, match="it did not finish; `--before` exports its input"):
        clinic.inspect(path, launch=5, argument="v", npy=tmp_path / "v.npy")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"launch": 2}, "has no launch 2; the nearest that it has are 1 and 4"),
        ({"launch": None, "argument": "out"}, "has 2 launches; choose one with `--launch`"),
        ({"argument": "boxs"}, "did you mean `boxes`?"),
        ({"argument": "out[48]"}, "`out` has the indices 0 to 47"),
        ({"argument": "out[50:60]"}, "selects nothing"),
        ({"argument": "out[::0]"}, "must be 1 or more"),
        ({"argument": "out[i]"}, "`i` is no index or slice"),
        ({"argument": "out[1"}, "cannot read `[1`"),
        ({"argument": "out[1][2]"}, "takes no index"),
        ({"argument": "boxes[1, 2]"}, "give their length with `--width`"),
        ({"argument": "boxes[1].height"}, "it has `tag`, `width`"),
        ({"argument": "picture[1, 2, 3]"}, "takes `[y, x]`"),
        ({"argument": "picture", "type": "int"}, "whose format gives its type"),
        ({"argument": "tile"}, "no data for `tile`"),
        ({"argument": "raw", "type": "real"}, "`real` is no type"),
        ({"argument": "boxes", "png": "x.png", "width": 2}, "--argument 'boxes.tag'"),
        ({"argument": "raw", "png": "x.png", "npy": "x.npy"}, "give it with `--width`"),
        ({"argument": "out", "npy": "x.npy", "width": 5}, "no whole rows of 5"),
        ({"argument": "out", "npy": "x", "png": "x"}, "also uses"),
        ({"npy": "x.npy"}, "name it with `--argument`"),
    ],
)
def test_bad_input_is_explained_and_writes_nothing(path, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(clinic.ClinicError, match=re.escape(message)):
        clinic.inspect(path, **{"launch": 1} | options)
    assert not list(tmp_path.iterdir())


def test_pictures(path, tmp_path):
    shown(path, "picture", png=tmp_path / "a.png", npy=tmp_path / "a.npy")
    assert np.array_equal(np.load(tmp_path / "a.npy"), PIXELS)
    assert np.array_equal(pixels_of(tmp_path / "a.png"), PIXELS[:, :, 2::-1])  # it is stored as BGRA
    shown(path, "out", png=tmp_path / "b.png")
    grey = pixels_of(tmp_path / "b.png")
    assert grey.shape == (6, 8, 3)
    assert grey.reshape(-1, 3)[[10, 47, 30, 31]].tolist() == [[0] * 3, [255] * 3, [255, 0, 255], [0, 255, 255]]
    shown(path, "out", png=tmp_path / "c.png", width=10, before=True)
    assert pixels_of(tmp_path / "c.png")[4, 6:, 0].tolist() == [250, 255, 0, 0]


def test_volumes_padded_rows_and_packed_pixels(tmp_path):
    data = np.arange(24, dtype=np.uint16)
    data[:3] = 0xF800, 0x07E0, 0x001F
    shorts, packed = Format(0x10B0, 0x10DB), Format(0x10B4, 0x10D4)
    arguments = {
        "volume": ImageArgument(0, cl.MEM_OBJECT_IMAGE3D, shorts, (4, 3, 2)),
        "padded": ImageArgument(0, cl.MEM_OBJECT_IMAGE2D, shorts, (3, 2), 8, 16),
        "packed": ImageArgument(0, cl.MEM_OBJECT_IMAGE1D, packed, (3,)),
    }
    launch = launch_of(b"", arguments, [Storage.holding(bytes(48))], [data.tobytes()])
    path = write_recording(tmp_path / "app.clinic", [launch])
    found = clinic.open_recording(path).launches[0].arguments
    assert np.array_equal(found["volume"].after, data.reshape(2, 3, 4))
    assert found["volume"].read("(3, 2, 1)") == 23 and found["padded"].after.tolist() == [[4, 5, 6], [12, 13, 14]]
    assert shown(path, "volume", png=tmp_path / "a.png").index_names == ["z", "y", "x"]
    assert pixels_of(tmp_path / "a.png").shape == (6, 4, 3)
    shown(path, "packed", png=tmp_path / "b.png")
    assert pixels_of(tmp_path / "b.png").tolist() == [[[255, 0, 0], [0, 255, 0], [0, 0, 255]]]


def test_the_command_exports_privately_and_overwrites_nothing(path, tmp_path):
    def run(*options):
        command = [*CLINIC, "inspect", path, "--launch", "1", "--argument", "out[:4]", *options]
        return subprocess.run(command, check=False, capture_output=True, text=True, cwd=tmp_path)

    assert run("--npy", "out.npy", "--before", "--sources", "built").returncode == 0
    assert np.load(tmp_path / "out.npy").tolist() == [0, 1, 2, 3]
    assert all(each.stat().st_mode & 0o77 == 0 for each in tmp_path.rglob("*"))
    assert "also uses" in run("--npy", "same", "--output", "same").stderr
    for options in ({"npy": path}, {"png": tmp_path / "built/source.cl"}, {"sources": tmp_path / "built"}):
        with pytest.raises(clinic.ClinicError, match="will not"):
            shown(path, "out", **options)
    assert (tmp_path / "built/source.cl").read_bytes() == SOURCE


def test_exported_sources_are_checked_as_they_were_built(tmp_path):
    text = b'#include "a.h"\n#include </lib/b.h>\n#include NAME(DIR/c.h)\n#include "../up.h"\n'
    text += b"kernel void k(global T *v) { v[0] = A + B + C + D + UP + f(); }"
    headers = {f"/lib/{name}.h": b"#define %s 1\n" % name.upper().encode() for name in "bcd"}
    headers["/app/my inc/a.h"] = b"#define A 1\ntypedef short T;\nint f(void) { int x; return x; }\n"
    options = '-I "my inc" -D DIR=/lib -D TEXT(x)=#x -D NAME(x)=TEXT(x) -include /lib/d.h -Xclang -load'
    source = RecordedSource(text, options, "/app", header_files=(*headers.items(), ("/up.h", b"#define UP 1\n")))
    launch = launch_of(source, {"v": BufferArgument(0, 0, 4)}, [Storage.holding(bytes(4))], [bytes(4)])
    outside = LINKED.sources[1]._replace(text=b'#include "f.h"\nkernel void all(global int *v) { *v = f(); }')
    outside = outside._replace(input_headers=(*outside.input_headers, ("../../escaped.h", b"")))
    linked = scale_launch(2, program=LINKED._replace(sources=(LINKED.sources[0], outside)))
    path = write_recording(tmp_path / "app.clinic", [launch, linked])

    def findings(number):
        folder = tmp_path / str(number)
        found = clinic.inspect(path, launch=number, sources=folder).inspection
        report = clinic.check(folder, project=clinic.find_project(folder))
        return found, [(each.location.file.rpartition("/")[2], each.location.line) for each in report.findings]

    found, places = findings(1)
    assert (found.arguments[0].element_type, places) == ("T", [("a.h", 3)])
    assert (tmp_path / "1/options.txt").read_text() == options + "\n"
    assert findings(2)[1] == []
    assert sorted(each.name for each in tmp_path.iterdir()) == ["1", "2", "app.clinic"]


@pytest.mark.parametrize("way", ['#include "{}"', "#define Q(x) #x\n#include Q({})", "-include {}", "recorded"])
def test_no_real_file_is_read_for_the_types(tmp_path, way):
    (header := tmp_path / "real.h").write_text("typedef float T;\n")
    source = RecordedSource(b"\nkernel void k(global T *v, global const uint *w) {}", directory=str(tmp_path))
    if way == "recorded":
        files = ((str(header), b"typedef short T;"),)
        source = source._replace(text=b'#include "real.h"' + source.text, header_files=files)
    elif way.startswith("-"):
        source = source._replace(options=way.format(header))
    else:
        source = source._replace(text=way.format(header).encode() + source.text)
    arguments = {"v": BufferArgument(0, 0, 8), "w": BufferArgument(0, 0, 8)}
    types = ("global T *", "const global uint *restrict")
    launch = launch_of(source, arguments, [Storage.holding(bytes(8))], [bytes(8)], parameter_types=types)
    found = clinic.open_recording(write_recording(tmp_path / "app.clinic", [launch])).launches[0].arguments
    assert [each.before.dtype for each in found.values()] == ["i2" if way == "recorded" else "u1", "u4"]


SCALARS = {"char": "i1", "ushort": "u2", "int": "i4", "ulong": "u8", "float": "f4", "double": "f8"}


def random_struct(chance, declarations, depth=0):
    """Returns a new struct's name and alignment, its size, and each scalar's path, offset and type, by C's rules."""
    is_packed, lines, scalars, size, alignment = chance.random() < 0.2, [], [], 0, 1
    for member in (f"m{at}" for at in range(chance.randint(1, 5))):
        if depth < 2 and chance.random() < 0.25:
            name, aligned, width, inner = random_struct(chance, declarations, depth + 1)
        else:
            name, lanes = chance.choice(list(SCALARS)), chance.choice([0, 0, 2, 3, 4, 8])
            lane = np.dtype(SCALARS[name])
            inner = [((at,) if lanes else (), at * lane.itemsize, lane) for at in range(lanes or 1)]
            name, aligned = f"{name}{lanes or ''}", lane.itemsize * (4 if lanes == 3 else lanes or 1)
            width = aligned
        count, aligned = chance.choice([0, 0, 1, 3]), 1 if is_packed else aligned
        size, alignment = -(-size // aligned) * aligned, max(alignment, aligned)
        lines.append(f"{name} {member}{f'[{count}]' if count else ''};")
        for item in range(count or 1):
            start = (member, item) if count else (member,)
            scalars += [((*start, *steps), size + offset, dtype) for steps, offset, dtype in inner]
            size += width
    name = f"S{len(declarations)}"
    declarations.append(f"typedef struct {'__attribute__((packed))' * is_packed} {{ {' '.join(lines)} }} {name};")
    return name, alignment, -(-size // alignment) * alignment, scalars


def test_exported_arrays_equal_the_recorded_bytes_for_random_structs(tmp_path, monkeypatch):
    monkeypatch.setattr(views, "BLOCK_BYTES", 300)
    chance, declarations = random.Random(18), []
    structs = [random_struct(chance, declarations) for _ in range(40)]
    parameters = ", ".join(f"global {name} *a{at}" for at, (name, *_) in enumerate(structs))
    source = "\n".join([*declarations, f"kernel void k({parameters}) {{}}"]).encode()
    before, after = ([chance.randbytes(5 * size) for _, _, size, _ in structs] for _ in range(2))
    arguments = {f"a{at}": BufferArgument(at, 0, len(data)) for at, data in enumerate(before)}
    path = write_recording(tmp_path / "r.clinic", [launch_of(source, arguments, map(Storage.holding, before), after)])
    launch = clinic.open_recording(path).launches[0]
    for at, (_, _, size, scalars) in enumerate(structs):
        shown(path, f"a{at}", npy=(file := tmp_path / f"{at}.npy"))
        array, argument = np.load(file, max_header_size=1 << 20), launch.arguments[f"a{at}"]
        assert file.read_bytes().endswith(after[at]) and argument.before.view(np.uint8).tobytes() == before[at]
        assert (array.shape, array.dtype.itemsize, array.dtype) == ((5,), size, argument.after.dtype)
        for steps, offset, dtype in chance.sample(scalars, min(len(scalars), 8)):
            expected, column = np.ndarray(5, dtype, after[at], offset, size), array
            for step in steps:
                column = column[step] if isinstance(step, str) else column[:, step]
            part = argument.read("[1::2]" + "".join(f".{s}" if isinstance(s, str) else f"[{s}]" for s in steps))
            assert (column.dtype, column.tobytes()) == (dtype, expected.tobytes())
            assert (part.dtype, part.tobytes()) == (dtype, expected[1::2].tobytes())


def test_memory_does_not_grow_with_the_buffer(tmp_path):
    size = 32 << 20
    path = write_recording(tmp_path / "large.clinic", [scale_launch(1, bytes(size), b"\1" * size)])
    shown(path, "v[0]")
    tracemalloc.start()
    try:
        found = shown(path, "v", npy=tmp_path / "v.npy")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert found.changes.runs == [f"v[0:{size // 4}]"] and peak < size * 3 // 4


def test_python_gives_launches_with_arrays(path):
    recording = clinic.open_recording(path)
    assert [(each.number, each.kernel, each.global_size) for each in recording.launches] == [
        (1, "k", (8, 6)),
        (4, "k", (8, 6)),
    ]
    launch = recording.launch(4)
    boxes, one, pair = (launch.arguments[name] for name in ("boxes", "one", "pair"))
    assert boxes.after.dtype == BOX and (boxes.before["width"][3], boxes.after["width"][3]) == (4, 40)
    assert (one.kind, one.before.shape, one.before["high"], pair.after.tolist()) == ("value", (), -7, [-1, 2])
    assert np.array_equal(launch.arguments["picture"].after, PIXELS)
    assert launch.arguments["raw"].read(type="int").tolist() == [2, 3, 4, 5]
    assert launch.sources == [clinic.ProgramSource(SOURCE.decode(), "", {})]
