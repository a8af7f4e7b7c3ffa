"""The evaluator's syntax and arithmetic, which need no work-item."""

from types import SimpleNamespace

import pytest

from clinic.dap.evaluation import Evaluator
from clinic.dap.syntax import ExpressionError, parse
from clinic.debugger.values import Values
from clinic.launch.model import LaunchSpec

SPEC = LaunchSpec("k", (10, 4), (4, 2), {}, offset=(100, 0))


def evaluated(text, spec=SPEC):
    trace = SimpleNamespace(values=Values((), ()), item=(109, 3))
    memory = SimpleNamespace(launch=SimpleNamespace(spec=spec))
    value = Evaluator(SimpleNamespace(trace=trace, memory=memory, variable=lambda _: None)).value(parse(text))
    return f"{value.type} {value.text}"


@pytest.mark.parametrize(
    ("text", "result"),
    [
        ("1 + 2 * 3 - 4 - 1", "int 2"),
        ("1 | 2 == 2 << 0", "int 1"),
        ("-7 / 2 * 10 + -7 % 2", "int -31"),
        ("-1 < 1u", "int 0"),
        ("-1 < 1l + 1u", "int 1"),
        ("0xffffffff + 1", "uint 0"),
        ("4294967295 + 1", "long 4294967296"),
        ("010 + 'a'", "int 105"),
        ("1 << 33", "int 2"),
        ("(unsigned char)300 + (char)200", "int -12"),
        ("(int)-2.9f", "int -2"),
        ("16777216.0f + 1", "float 16777216"),
        ("1 / 0.0f", "float infinity"),
        ("isnan(sqrt(-1.0f)) && NAN != NAN", "int 1"),
        ("0 && 1 / 0", "int 0"),
        ("1 ? -1 : 0u", "uint 4294967295"),
        ("(float4)(1, (float2)(2), 4).wzy > 2", "int3 (-1, 0, 0)"),
        ("(uchar2)(200, 1) + 100", "uchar2 (44, 101)"),
        ("any((int2)(1, 2) == 2) + all((int2)(1, 2) == 2)", "int 1"),
        ("as_uint(0x1p0f) == 0x3f800000", "int 1"),
        ("abs(INT_MIN)", "uint 2147483648"),
        ("get_group_id(0) * 100 + get_local_id(0) * 10 + get_local_size(0)", "ulong 212"),
        ("get_work_dim()", "uint 2"),
    ],
)
def test_the_result_is_that_of_opencl_c(text, result):
    assert evaluated(text) == result


@pytest.mark.parametrize(
    "text",
    [
        *(
            "",
            "1 +",
            "(1",
            "1 2",
            "1 ? 2",
            "09",
            "1.5x",
            "0x.p1",
            "''",
            "x++",
            "1 += 1",
            "(" * 199,
            "(" * 999,
            "9" * 9999,
        ),
        *(
            "1 / 0",
            "1.5 % 2",
            "~1.0f",
            "(int)NAN",
            "(int2)(1, 2, 3)",
            "(int2)(1) + 0.5f",
            "(int2)(1).z",
            "(int3)(1).hi",
        ),
        *("1[0]", "*1", "min(1)", "as_long(1)", "(int2)(1) ? 1 : 2", "__import__('os')", "exit(1)", "N"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_expression_is_refused(text):
    with pytest.raises(ExpressionError):
        evaluated(text)


def test_no_local_id_is_made_up_if_the_driver_chooses_the_local_size():
    with pytest.raises(ExpressionError, match="driver choose"):
        evaluated("get_local_id(0)", SPEC._replace(local_size=None))
