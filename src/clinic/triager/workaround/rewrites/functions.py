"""Rewrites that replace a built-in function by a helper. A site has the calls of one overload in one function."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from clinic.kernel.analysis.editing import Syntax
from clinic.kernel.clang.kinds import NodeKind
from clinic.kernel.clang.tree import Function, Node
from clinic.kernel.clang.types import Type
from clinic.kernel.source.edits import TextEdit
from clinic.triager.workaround.rewrites.base import CHEAP, EXPENSIVE, RewriteSite, for_wrong_results
from clinic.triager.workaround.rewrites.helpers import Helpers, call_opening, declared, grouped, is_number
from clinic.triager.workaround.rewrites.library import scalars, vectors
from clinic.triager.workaround.rewrites.library.vectors import lanes_of, vector_of

_RELATIONAL = re.compile(r"is(n?ot)?(equal|finite|inf|nan|normal|(un)?ordered|(less|greater)\w*)|signbit")
_APPROXIMATE = re.compile(
    r"a?(sin|cos|tan)(h|pi)?|atan2(pi)?|cbrt|erfc?|exp(2|10|m1)?|hypot|[lt]gamma|log(2|10|1p)?|pow[nr]?|rootn|r?sqrt"
)
_REDUCED = re.compile(r"(?:native|half)_(\w+)")
_OTHERS_BY_LANE = re.compile(r"fma|nan|remquo|bit_reverse|bitfield_\w+")
_AS_OPERATORS = {"divide": "x / y", "recip": "1 / x"}
_PARAMETERS = "xyzwu"


class Overload(NamedTuple):
    """A built-in function, with the types of its parameters and of its result."""

    name: str
    types: list[Type]
    result: Type

    @property
    def scalar(self) -> Type:
        return self.types[0].scalar

    @property
    def scalar_name(self) -> str:
        found = scalars.CONVERSION.fullmatch(self.name)
        return f"convert_{found['type']}{found['suffixes']}" if found else self.name

    @property
    def scalar_result(self) -> str:
        return "int" if _RELATIONAL.fullmatch(self.name) else self.result.scalar.base

    @property
    def scalar_call(self) -> str:
        return f"{self.scalar_name}({', '.join(_PARAMETERS[: len(self.types)])})"

    @property
    def parameters(self) -> list[str]:
        return list(map(declared, self.types, _PARAMETERS))

    def from_table(self, table: str) -> str | None:
        return scalars.from_table(table, self.name, self.scalar, self.scalar_result)


Writer = Callable[[Helpers, Overload], str | None]  # defines the helper for an overload if it can, and returns its name


def is_by_lane(name: str) -> bool:
    """Whether a built-in function computes each lane of its result from the same lane of its arguments."""
    if any(pattern.fullmatch(name) for pattern in (_APPROXIMATE, _REDUCED, _OTHERS_BY_LANE, scalars.CONVERSION)):
        return True
    return any(name in each for table in ("exact", "formula", "special") for each in scalars.tables()[table].values())


def overload_sites(syntax: Syntax, write: Writer, description: str) -> Iterator[RewriteSite]:
    def signature(function: Function, call: Node) -> str | None:
        name, types = function.calls[call], [each.type for each in call.arguments]
        if not isinstance(name, str) or not 0 < len(types) <= len(_PARAMETERS) or not call_opening(syntax, call):
            return None
        is_numeric = all(is_number(each.inner if each.is_pointer else each) or each.base == "event_t" for each in types)
        return f"{name}({','.join(declared(each, '') for each in types)})" if is_numeric else None

    for function, focus, calls in grouped(syntax, signature, NodeKind.CALL):
        overload = Overload(str(function.calls[calls[0]]), [each.type for each in calls[0].arguments], calls[0].type)
        helpers = Helpers(syntax, function)
        if helper := write(helpers, overload):
            openings = filter(None, (call_opening(syntax, call) for call in calls))
            type_ = max(overload.types, key=lambda each: each.lanes)
            said = f"`{overload.name}`" + (
                f" of `{type_.base}`" if not any(each.is_pointer for each in overload.types) else ""
            )
            yield from helpers.sites(description.format(said), focus, (TextEdit(*at, f"{helper}(") for at in openings))


def define_overload(helpers: Helpers, overload: Overload, body: str) -> str:
    return helpers.define(f"own_{overload.name}", overload.result.base, overload.parameters, body)


def _by_lanes(helpers: Helpers, overload: Overload, scalar_function: str) -> str:
    """Defines a helper that calls a function of scalars for each lane."""
    count, result, before, after = overload.result.lanes, overload.result, "", ""
    columns = []
    for name, type_ in zip(_PARAMETERS, overload.types, strict=False):
        if type_.is_pointer:  # to a second result
            stored = [f"stored[{lane}]" for lane in range(count)]
            before, after = (
                f"{type_.inner.scalar.base} stored[{count}];",
                f"*{name} = {vector_of(type_.inner, stored)};",
            )
            columns.append([f"&{each}" for each in stored])
        else:
            columns.append(lanes_of(name, type_, count))
    if overload.name == "select":  # for vectors, only the top bit of the condition counts
        signed = scalars.signed_name(overload.scalar)
        columns[2] = [f"({signed})(as_{signed}({each}) < 0)" for each in columns[2]]
    lanes = [f"{scalar_function}({', '.join(arguments)})" for arguments in zip(*columns, strict=True)]
    if _RELATIONAL.fullmatch(overload.name):  # for vectors, true is -1
        lanes = [f"({result.scalar.base})({each} ? -1 : 0)" for each in lanes]
    value = vector_of(result, lanes)
    body = f"{before} {result.base} all_lanes = {value}; {after} return all_lanes;" if after else f"return {value};"
    return define_overload(helpers, overload, body)


def _from_scalar(helpers: Helpers, overload: Overload, body: str | None) -> str | None:
    """Defines the helper for an overload, given the body for scalars."""
    if not body or not overload.result.is_vector:
        return body and define_overload(helpers, overload, body)
    parameters = [
        f"{type_.inner.scalar.base} *{name}" if type_.is_pointer else f"{type_.scalar.base} {name}"
        for name, type_ in zip(_PARAMETERS, overload.types, strict=False)
    ]
    for_one_lane = helpers.define(f"scalar_{overload.scalar_name}", overload.scalar_result, parameters, body)
    return _by_lanes(helpers, overload, for_one_lane)


@for_wrong_results(CHEAP, is_proved=True)
def by_definition(syntax: Syntax) -> Iterator[RewriteSite]:
    """`step(edge, x)` becomes a call of a helper that returns `x < edge ? 0 : 1`, and so for all exact functions."""

    def write(helpers: Helpers, overload: Overload) -> str | None:
        if body := vectors.exact(*overload):
            return define_overload(helpers, overload, body)
        if overload.types[0].is_pointer:
            return None
        body = scalars.conversion(overload.name, overload.scalar, overload.result.scalar)
        return _from_scalar(helpers, overload, body or overload.from_table("exact"))

    return overload_sites(syntax, write, "compute {} by its definition, in a helper")


@for_wrong_results(CHEAP)
def lane_by_lane(syntax: Syntax) -> Iterator[RewriteSite]:
    """`sin(v)` becomes a call of a helper that returns `(float2)(sin(v.s0), sin(v.s1))`."""

    def write(helpers: Helpers, overload: Overload) -> str | None:
        is_split = overload.result.is_vector and is_by_lane(overload.name)
        return _by_lanes(helpers, overload, overload.scalar_name) if is_split else None

    return overload_sites(syntax, write, "compute {} lane by lane")


@for_wrong_results(CHEAP)
def special_values(syntax: Syntax) -> Iterator[RewriteSite]:
    """`tanh(x)` becomes a call of a helper that itself gives the results for zeros, infinities and NaN."""

    def write(helpers: Helpers, overload: Overload) -> str | None:
        tests = overload.scalar.is_float and scalars.special_values(
            overload.name, overload.scalar, overload.scalar_result
        )
        return _from_scalar(helpers, overload, f"{tests} return {overload.scalar_call};") if tests else None

    return overload_sites(syntax, write, "give {} the results that the specification prescribes for special values")


@for_wrong_results(CHEAP)
def by_formula(syntax: Syntax) -> Iterator[RewriteSite]:
    """`mix(x, y, a)` becomes a call of a helper that returns `x + (y - x) * a`. The last bits may change."""

    def write(helpers: Helpers, overload: Overload) -> str | None:
        if body := vectors.formula(*overload):
            return define_overload(helpers, overload, body)
        if found := _REDUCED.fullmatch(overload.name):
            precise = _AS_OPERATORS.get(found[1]) or overload._replace(name=found[1]).scalar_call
            return define_overload(helpers, overload, f"return {precise};")
        return None if overload.types[0].is_pointer else _from_scalar(helpers, overload, overload.from_table("formula"))

    return overload_sites(syntax, write, "compute {} from other operations, which may round differently")


@for_wrong_results(EXPENSIVE)
def in_higher_precision(syntax: Syntax) -> Iterator[RewriteSite]:
    """`erf(x)` becomes a call of a helper that returns `(float)erf((double)x)`. The device must have `double`."""

    def write(helpers: Helpers, overload: Overload) -> str | None:
        wider = {"half": "float", "float": "double"}.get(overload.scalar.base)
        is_math = _APPROXIMATE.fullmatch(overload.name) or overload.name in ("fmod", "remainder", "ldexp")
        if not wider or not is_math:
            return None
        pairs = zip(_PARAMETERS, overload.types, strict=False)
        arguments = ", ".join(f"({wider}){name}" if type_.scalar.is_float else name for name, type_ in pairs)
        return _from_scalar(helpers, overload, f"return ({overload.scalar.base}){overload.name}({arguments});")

    return overload_sites(syntax, write, "compute {} in a higher precision")
