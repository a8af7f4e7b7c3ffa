"""The bodies of the built-in functions that do not treat each lane by itself. Their parameters are `x`, `y` and `z`."""

import re
from collections.abc import Iterable, Sequence

from clinic.kernel.clang.types import Type
from clinic.triager.workaround.rewrites.library.scalars import ROUNDING

_TRANSFER = re.compile(r"v(?P<verb>load|store)(?P<aligned>a?)(?P<half>_half)?(?P<count>\d*)(?:_(?P<mode>rt[ezpn]))?")
_FROM_HALF = """
    ushort bits = {place}; int exponent = bits >> 10 & 31; int fraction = bits & 1023;
    float size = exponent == 31 ? (fraction ? NAN : INFINITY)
        : exponent ? as_float((exponent + 112) << 23 | fraction << 13) : fraction * 0x1p-24f;
    lanes[n] = as_float(as_uint(size) | (uint)(bits >> 15) << 31);"""
# A number that rounds up to the next power of two carries into the exponent.
_TO_HALF = """
    {real} v = lanes[n]; int bits = isnan(v) ? 0x7e00 : isinf(v) ? 0x7c00 : 0;
    if (isfinite(v) && v != 0) {{
        int exponent = max(ilogb(v), -14);
        bits = min((exponent + 14) * 1024 + (int)fabs({rounded}(ldexp(v, 10 - exponent))), {largest});
    }}
    {place} = signbit(v) ? bits | 0x8000 : bits;"""
_LARGEST_HALF = {"rte": "0x7c00", "rtz": "0x7bff", "rtp": "0x7bff + (v > 0)", "rtn": "0x7bff + (v < 0)"}


def lanes_of(name: str, type_: Type, count: int = 0) -> list[str]:
    """Returns the text of each lane of a variable. A scalar is repeated `count` times."""
    return [f"{name}.s{lane:x}" for lane in range(type_.lanes)] if type_.is_vector else [name] * (count or 1)


def vector_of(type_: Type, lanes: Iterable[str]) -> str:
    return f"({type_.base})({', '.join(lanes)})"


def exact(name: str, types: Sequence[Type], result: Type) -> str | None:
    if name in ("any", "all"):
        return f"return ({(' | ' if name == 'any' else ' & ').join(lanes_of('x', types[0]))}) < 0;"
    if name in ("shuffle", "shuffle2"):
        *given, mask = map(lanes_of, "xyz", types)
        lanes = [lane for each in given for lane in each]
        chosen = vector_of(result, (f"lanes[{each} & {len(lanes) - 1}]" for each in mask))
        return f"{result.scalar.base} lanes[] = {{{', '.join(lanes)}}}; return {chosen};"
    found = _TRANSFER.fullmatch(name)
    return _transfer(found, types, result) if found else None


def _transfer(name: re.Match[str], types: Sequence[Type], result: Type) -> str:
    count, is_load = int(name["count"] or 1), name["verb"] == "load"
    stride = 4 if name["aligned"] and count == 3 else count
    pointer, offset = ("y", "x") if is_load else ("z", "y")
    if not name["half"]:
        places = [f"{pointer}[{stride} * {offset} + {lane}]" for lane in range(count)]
        if is_load:
            return f"return {vector_of(result, places)};"
        return " ".join(f"{place} = {lane};" for place, lane in zip(places, lanes_of("x", types[0]), strict=True))
    space = types[-1].inner_space.replace("generic", "")
    place = f"(({'const ' if is_load else ''}{space} ushort *){pointer})[{stride} * {offset} + n]"
    loop = f"for (int n = 0; n < {count}; n++)"
    if is_load:
        value = vector_of(result, (f"lanes[{lane}]" for lane in range(count)))
        return f"float lanes[{count}]; {loop} {{ {_FROM_HALF.format(place=place)} }} return {value};"
    real, mode = types[0].scalar.base, name["mode"] or "rte"
    stored = _TO_HALF.format(real=real, rounded=ROUNDING[mode], largest=_LARGEST_HALF[mode], place=place)
    return f"{real} lanes[] = {{{', '.join(lanes_of('x', types[0]))}}}; {loop} {{ {stored} }}"


def formula(name: str, types: Sequence[Type], result: Type) -> str | None:
    """Returns the body of a geometric function."""
    name, vector = name.removeprefix("fast_"), types[0]
    if name not in ("dot", "cross", "length", "distance", "normalize") or not vector.scalar.is_float:
        return None
    first, second = lanes_of("x", vector), lanes_of("y", vector)
    if name == "dot":
        return f"return {' + '.join(f'{x} * {y}' for x, y in zip(first, second, strict=True))};"
    if name == "cross":
        lanes = [f"{first[i]} * {second[j]} - {first[j]} * {second[i]}" for i, j in ((1, 2), (2, 0), (0, 1))]
        return f"return {vector_of(result, [*lanes, '0'][: vector.lanes])};"
    # The lanes are scaled by a power of two, so that their squares neither overflow nor vanish.
    real, norm = vector.scalar.base, f"sqrt({' + '.join(f'{x} * {x}' for x in first)})"
    largest = f"{real} most = 0; {' '.join(f'most = fmax(most, fabs({x}));' for x in first)}"
    has_nan = " || ".join(f"isnan({x})" for x in first)
    scaled = f"int n = ilogb(most); {' '.join(f'{x} = ldexp({x}, -n);' for x in first)}"
    if name == "normalize":
        infinite = " ".join(f"{x} = copysign(({real})(isinf({x}) ? 1 : 0), {x});" for x in first)
        return (
            f"if ({has_nan}) return ({result.base})NAN; {largest} if (most == 0) return x; "
            f"if (isinf(most)) {{ {infinite} most = 1; }} {scaled} return x / {norm};"
        )
    return (
        f"{'x -= y; ' if name == 'distance' else ''}{largest} if (isinf(most)) return most; if ({has_nan}) return NAN; "
        f"if (most == 0) return 0; {scaled} return ldexp({norm}, n);"
    )
