"""The steps of a work-item, its variables at each, and the steps that lead to an element."""

import numpy as np
import pytest
from debugged_launches import DRIVER, assigned, target_of, texts
from generator.interpreted import generated_launches
from launches import spec_of

from clinic.debugger.elements import last_stores, named_element, writer_of
from clinic.debugger.slicing import leading_to
from clinic.errors import ClinicError
from clinic.valuelog.events import Pointer, are_equal

FORMS = """
    typedef struct { int id; float2 at; } Point;
    void bump(Point *p, int by) {
        p->id += by;
    }
    int twice(int v) { int r = 2 * v; return r; }
    kernel void k(global const int *in, global Point *points, global float *out, int n) {
        local int tile[4];
        int i = get_global_id(0), three = 3, later;
        int list[3] = {1, in[i], 5};
        global const int *next = in + i + 1;
        tile[i] = *next++;
        barrier(CLK_LOCAL_MEM_FENCE);
        Point p = {tile[3 - i], (float2)(0.1f, 2)};
        for (int j = 0; j < n; j++) {
            int i = twice(j);
            if (j == 1)
                bump(&p, i);
        }
        switch (three) { case 3: p.at.yx = (float2)(7, 8); break; default: later = 1; }
        points[i] = p;
        float3 up = 1; union { int n; float f; } u; u.n = 4; float whole, part = fract(2.5f + i, &whole);
        vstore2((float2)(part, whole), i, out);
    }
"""


@pytest.fixture(scope="module")
def forms():
    arrays = {"in": np.arange(10, 18, dtype="i4"), "points": np.zeros(16, "i4"), "out": np.zeros(8, "f4")}
    return target_of(spec_of(FORMS, 4, 4, **arrays, n=np.int32(2)))


def test_each_assignment_is_a_step_in_its_order(forms):
    assert assigned(forms.trace((1,))) == [
        ("i", 1),
        ("three", 3),
        ("list", [1, 11, 5]),
        ("next", "in + 2"),
        ("next", "in + 3"),
        ("tile[1]", 12),
        ("p", {"id": 13, "at": [0.1, 2]}),
        *[("j", 0), ("r", 0), ("i", 0), ("j", 1), ("r", 2), ("i", 2), ("p.id", 15), ("j", 2)],
        ("p.at.yx", [7, 8]),
        ("points[1]", {"id": 15, "at": [8, 7]}),
        ("up", [1, 1, 1]),
        ("u.n", 4),
        ("whole", 3),
        ("part", 0.5),
        ("out[2..3]", [0.5, 3]),
    ]
    assert not forms.change_by_logging((1,))


def test_the_control_flow_has_steps(forms):
    steps = [each for each in forms.trace((1,)).steps if each.kind != "assignment"]
    assert [(each.kind, each.place.line, each.value and each.value.text) for each in steps] == [
        *[("start", 7, None), ("barrier", 13, None)],
        *[("round", 15, None), ("call", 16, None), ("return", 6, "0"), ("branch", 17, "false")],
        *[("round", 15, None), ("call", 16, None), ("return", 6, "2"), ("branch", 17, "true")],
        *[("call", 18, None), ("return", 5, None), ("branch", 15, "false"), ("branch", 20, "3"), ("return", 24, None)],
    ]
    assert not any(each.remarks for each in forms.trace((1,)).steps)


def test_a_snapshot_has_the_variables_in_scope_and_the_memory_that_was_seen(forms):
    trace = forms.trace((1,))
    index, step = next((index, each) for index, each in enumerate(trace.steps) if each.name == "p.id")
    assert (step.written, step.function, [each.number for each in step.rounds]) == ("p->id", "bump", [2])
    after, before, start = trace.snapshot(index, is_after=True), trace.snapshot(index), trace.snapshot(1)
    assert [(each.function, each.place.line) for each in before.frames] == [("bump", 4), ("k", 18)]
    assert texts(before.frames[0].variables) == {"p": "&p", "by": "2"}
    assert texts(before.frames[1].variables) == {
        "in": "in",
        "points": "points",
        "out": "out",
        "n": "2",
        "i": "2",
        "three": "3",
        "later": "unset",
        "list": "{1, 11, 5}",
        "next": "in + 3",
        "p": "{id = 13, at = (0.1, 2)}",
        "j": "1",
    }
    assert texts(after.frames[1].variables)["p"] == "{id = 15, at = (0.1, 2)}"
    assert texts(before.global_memory) == {"in[1]": "11", "in[2]": "12"}
    assert texts(before.local_memory) == {"tile[1]": "12", "tile[2]": "13"}
    assert list(texts(start.frames[0].variables)) == ["in", "points", "out", "n"]


def names_leading_to(target, text):
    element = named_element(target.launch, text)
    trace = target.trace(writer_of([target], element)[0])
    serials = leading_to([trace], last_stores(target.launch, element, [trace]))
    steps = (step for step, link in zip(trace.steps, trace.links, strict=True) if link.serial in serials)
    return [step.name for step in steps if step.kind == "assignment"]


def test_only_the_steps_that_lead_to_an_element_are_kept(forms):
    assert names_leading_to(forms, "out[2]") == ["i", "part", "out[2..3]"]
    assert names_leading_to(forms, "points[1].id") == ["i", "p", "j", "j", "r", "i", "p.id", "points[1]"]


@pytest.mark.parametrize(
    ("element", "message"),
    [
        ("out", "names no element"),
        ("n[0]", "has no buffer or image `n`; it has `in`, `points`"),
        ("out[8]", r"go from `out\[0\]` to `out\[7\]`"),
        ("points[0].at.z", "`float2` has no `.z`"),
        ("in[3]", "no work-item of launch 1 of `k` writes"),
    ],
)
def test_a_bad_element_is_explained(forms, element, message):
    with pytest.raises(ClinicError, match=message):
        names_leading_to(forms, element)


def test_what_is_undefined_is_marked_at_its_step():
    source = """
        kernel void k(global const int *in, global int *out) {
            int i = get_global_id(0), best;
            if (in[i]) best = 1;
            out[0] = best;
            out[1] = mul24(in[2] >> 8 * in[i], 2);
            out[2] = (uchar)(in[i] - 1.0f);
            out[3] = in[3 - i];
        }
    """
    spec = spec_of(source, 2, 1, **{"in": np.array([0, 1, 1 << 24], "i4")}, out=np.zeros(4, "i4"))
    target = target_of(spec)
    assert [(step.name, remark.partition(":")[0]) for step in target.trace((0,)).steps for remark in step.remarks] == [
        ("out[0]", "`best` is unset"),
        ("out[1]", "`mul24(16777216, 2)` is undefined"),
        ("out[2]", "`(uchar)-1` is undefined"),
        ("out[3]", "`in[3]` is outside `in`"),
    ]
    assert not any(step.remarks for step in target.trace((1,)).steps)


def test_a_result_that_logging_changes_is_reported():
    """The logged launch runs only the work-item's group, which then is not the last to store."""
    source = "kernel void k(global volatile int *out) { out[0] += 1; }"
    target = target_of(spec_of(source, 4096, 1, out=np.zeros(1, "i4")))
    assert "`out[0]` is 1 with it" in target.change_by_logging((0,))


def test_the_windows_of_a_long_loop_join_without_a_gap():
    source = """
        kernel void k(global uint4 *out, int n) {
            uint4 sum = 0;
            for (int i = 0; i < n; i++) sum += (uint)i;
            out[0] = sum;
        }
    """
    target = target_of(spec_of(source, 1, out=np.zeros(4, "u4"), n=np.int32(3000)))
    first, second = target.trace((0,)), target.trace((0,), 2)
    sums = [value[3] for trace in (first, second) for name, value in assigned(trace) if name == "sum"]
    assert (first.windows, sums) == (2, [0, *np.cumsum(range(3000))])
    assert max(each.rounds[0].number for each in second.steps if each.rounds) == 3000
    assert texts(second.snapshot(0).frames[0].variables)["n"] == "3000"


def test_the_last_store_to_each_output_is_what_the_plain_launch_leaves():
    """On generated kernels, which have no race. Floats may round otherwise, if the report then says so."""
    compared = 0
    for number, spec in generated_launches(range(40, 44), DRIVER):
        target, random = target_of(spec), np.random.default_rng(number)
        item = tuple(int(random.integers(size)) for size in spec.global_size)
        item = tuple(map(sum, zip(item, spec.offset or (0, 0, 0), strict=False)))
        trace, arguments = target.trace(item), list(spec.arguments.values())
        stored, events = {}, {each.index: each for each in trace.events}
        for step, link in zip(trace.steps, trace.links, strict=True):
            event = events[link.events[0]] if step.kind == "assignment" else None
            at = event.address.value if event and event.site.kind == "store" else None
            if not isinstance(at, Pointer) or at.region.space != "global" or "_half" in event.site.operation:
                continue
            shown = (
                ([each.data for _, each in step.value.members] or [step.value.data])
                if event.type.kind == "number"
                else []
            )
            for leaf, data in zip(event.site.accessed.leaves, shown, strict=False):
                stored[at.region.argument, at.offset + leaf.offset] = leaf.scalar, data
        for (index, offset), (scalar, data) in stored.items():
            argument = arguments[index]
            start = argument.offset + offset
            left = int.from_bytes(target.plain.contents[argument.storage][start : start + scalar.size], "little")
            is_equal = are_equal(scalar.to_bits(float(data) if scalar.is_float else int(data)), left, scalar)
            assert is_equal or (scalar.is_float and target.change_by_logging(item)), (number, index, offset)
            compared += is_equal
    assert compared >= 10
