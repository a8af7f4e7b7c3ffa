"""The pass that stores a value at once, and drops the code through which it reached the result."""

import pytest
from launches import front_end

from clinic.kernel.model import Dialect, Unit
from clinic.kernel.source.edits import applied, encoded
from clinic.triager.reduce import passes

REST = "barrier(CLK_GLOBAL_MEM_FENCE); atomic_add(out, 100000);"


def kernel(body, element="int"):
    return f"kernel void k(global const int *in, global {element} *out) {{ int i = get_global_id(0); {body} }}"


def tokens(source):
    return "".join(source.split())


def proposed(source):
    changes = front_end().on_tree(passes.proposals, Unit(encoded(source), "", "/", Dialect()), "stored_at_once")
    return [tokens(applied(source, each)) for each in changes]


@pytest.mark.parametrize(
    ("body", "expected", "element"),
    [
        (f"atomic_inc(out + mul_hi(in[i], 9)); {REST}", "out[get_global_id(0)] = mul_hi(in[i], 9);", "int"),
        (f"int a = in[i] / 3; {REST} out[i] = a;", "out[i] = in[i] / 3;", "int"),
        (
            f"if (i) {{ if (in[i] * 0.0f < 1) {{ out[i] = 1; }} i++; }} {REST}",
            "if (i) { out[i] = in[i] * 0.0f; }",
            "float",
        ),
    ],
)
def test_a_value_is_stored_with_its_own_type(body, expected, element):
    assert tokens(kernel(expected, element)) in proposed(kernel(body))


@pytest.mark.parametrize("body", ["out[i] = mul_hi(in[i], 9);", f"float a = out[i] * 2.0f; {REST}", REST])
def test_nothing_is_proposed_without_a_gain_or_a_free_output(body):
    assert proposed(kernel(body)) == []
