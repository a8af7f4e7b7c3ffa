"""The bodies of the built-in functions for scalars. Most are in `definitions.toml`."""

import math
import re
import tomllib
from functools import cache
from pathlib import Path
from string import Template
from typing import Any

from clinic.kernel.clang.types import Type

_SIGNED = {1: "char", 2: "short", 4: "int", 8: "long"}
_FRACTION_BITS = {2: 10, 4: 23, 8: 52}
ROUNDING = {"rte": "rint", "rtz": "trunc", "rtp": "ceil", "rtn": "floor"}
CONVERSION = re.compile(r"convert_(?P<type>[a-z]+)\d*(?P<suffixes>(?P<saturates>_sat)?(?:_(?P<mode>rt[ezpn]))?)")


@cache
def tables() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("definitions.toml").read_text(encoding="utf-8"))


def signed_name(scalar: Type) -> str:
    """Returns the signed integer type of the same size."""
    return _SIGNED[scalar.size]


def _limits(integer: Type) -> tuple[int, int]:
    count = 1 << 8 * integer.size
    return (0, count - 1) if integer.is_unsigned else (-count // 2, count // 2 - 1)


def _limit_names(integer: Type) -> tuple[str, str]:
    name = integer.base.upper().replace("SHORT", "SHRT")
    return "0" if integer.is_unsigned else f"{name}_MIN", f"{name}_MAX"


def filled(template: str, scalar: Type, result: str = "") -> str:
    """Returns a template's text for the type of its first parameter."""
    bits, signed = 8 * scalar.size, signed_name(scalar)
    values: dict[str, object] = {"T": scalar.base, "R": result, "I": signed, "U": f"u{signed}", "BITS": bits}
    if scalar.is_float:
        fraction = _FRACTION_BITS[scalar.size]
        sign, suffix = 1 << bits - 1, "UL" if bits == 64 else "U"
        values |= {
            "F": "" if bits == 64 else "f",  # the suffix of a literal
            "FRACTION": fraction,
            "BIAS": (sign >> fraction + 1) - 1,
            "SIGN": f"{sign:#x}{suffix}",
            "INFINITE": f"{sign - (1 << fraction):#x}{suffix}",
            "ALL_WHOLE": f"0x1p{fraction}f",  # from here on, no number has a fraction
            "BELOW_ONE": f"as_{scalar.base}((u{signed})(as_u{signed}(({scalar.base})1) - 1))",
        }
    else:
        values["MIN"], values["MAX"] = _limit_names(scalar)
        values["W"] = "ulong" if bits == 64 else "uint"  # its arithmetic wraps around, and it is never promoted
        values["WIDE"] = ("u" if scalar.is_unsigned else "") + ("long" if bits == 32 else "int")  # holds a product
    while "$" in template:
        template = Template(template).substitute(tables()["parts"] | values)
    return template


def from_table(table: str, name: str, scalar: Type, result: str) -> str | None:
    kinds = ["real"] if scalar.is_float else ["unsigned" if scalar.is_unsigned else "signed", "integer"]
    entries = (tables()[table].get(kind, {}).get(name) for kind in (scalar.base, *kinds))
    template = next(filter(None, entries), None)
    return template and filled(template, scalar, result)


def conversion(name: str, source: Type, target: Type) -> str | None:
    """Returns the body of a `convert_` function."""
    found = CONVERSION.fullmatch(name)
    if not found:
        return None
    if target.is_float:
        return _to_real(source, target, found["mode"] or "rte")
    rounded = f"x = {ROUNDING[found['mode']]}(x); " if source.is_float and found["mode"] else ""
    return f"{rounded}{_saturation(source, target) if found['saturates'] else ''}return ({target.base})x;"


def _saturation(source: Type, target: Type) -> str:
    (least, most), (least_name, most_name) = _limits(target), _limit_names(target)
    if source.is_float:
        # The limits are compared as powers of two, which are exact. A `half` is promoted for that.
        is_nan = filled("$SIZE > $INFINITE", source)
        above, below = f"x >= 0x1p{most.bit_length()}f", f"x <= -0x1p{most.bit_length()}f" if least else "x <= 0"
        return f"if ({is_nan}) return 0; if ({above}) return {most_name}; if ({below}) return {least_name}; "
    low, high = _limits(source)
    tests = [f"if (x > ({source.base}){most_name}) return {most_name}; "] if high > most else []
    tests += [f"if (x < {least_name}) return {least_name}; "] if low < least else []
    return "".join(tests)


def _to_real(source: Type, target: Type, mode: str) -> str | None:
    """A cast gives the nearest number, so only the other modes need more."""
    if mode == "rte" or (source.is_float and source.size <= target.size):
        return f"return ({target.base})x;"
    if source.is_float:  # the neighbour is taken if the nearest lies on the wrong side
        is_wrong, towards = {
            "rtp": ("v < x", "INFINITY"),
            "rtn": ("v > x", "-INFINITY"),
            "rtz": (f"fabs(({source.base})v) > fabs(x)", "0"),
        }[mode]
        return filled(f"$T v = ($T)x; return {is_wrong} ? nextafter(v, ($T){towards}) : v;", target)
    if target.size == 2:
        return None
    # The bits that do not fit are cut off, which makes the cast exact.
    is_negative = "0" if source.is_unsigned else "x < 0"
    is_away = {"rtp": "!is_negative", "rtn": "is_negative", "rtz": "0"}[mode]
    return filled(
        f"int is_negative = {is_negative}; ulong size = is_negative ? 0 - (ulong)x : (ulong)x; "
        "int cut = max(63 - $FRACTION - (int)clz(size), 0); ulong kept = size >> cut << cut; "
        f"$T v = as_$T(as_$U(($T)kept) + ($U)(kept != size ? {is_away} : 0)); return is_negative ? -v : v;",
        target,
    )


def special_values(name: str, scalar: Type, result: str) -> str | None:
    """Returns the statements that return a math function's prescribed results."""
    tests = _prescribed(name) if scalar.is_float else ""
    return (tests and filled(tests, scalar)) + (from_table("special", name, scalar, result) or "") or None


def _literal(number: float) -> str:
    return "NAN" if math.isnan(number) else f"{float(number)}f".replace("inff", "INFINITY")


def _prescribed(name: str) -> str:
    """Returns the template of the tests for a function of one operand. They come from Clinic's own reference."""
    from clinic.reference.true_values import UNARY, Prescribed, unary  # mpmath is slow to import

    if name not in UNARY:
        return ""
    least, most = UNARY[name].least, UNARY[name].most
    outside = [f"x {relation} {_literal(end)}" for relation, end in (("<", least), (">", most)) if math.isfinite(end)]
    tests = [f"if ({' || '.join(['$SIZE > $INFINITE', *outside])}) return NAN; "]
    for operand in (0.0, -0.0, 1.0, -1.0, math.inf, -math.inf):
        if least <= operand <= most and isinstance(value := unary(name, operand), Prescribed):
            tests.append(f"if (as_$U(x) == as_$U(($T){_literal(operand)})) return {_literal(value.number)}; ")
    return "".join(tests)
