"""Passes that use the values of a run. The interpreter has them for the first work-item whose result is wrong."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from clinic.interpreter.whole_launch import SeenValue
from clinic.kernel.analysis.editing import Syntax, list_removal
from clinic.kernel.analysis.side_effects import is_pure
from clinic.kernel.analysis.syntax import is_written, plain, put, span
from clinic.kernel.clang.kinds import NodeKind
from clinic.kernel.clang.tree import Node, Tree
from clinic.kernel.clang.types import Type
from clinic.kernel.source.edits import Change
from clinic.launch.model import LaunchArgument, ValueArgument
from clinic.launch.numbers import Number, Scalar, scalar_of
from clinic.triager.reduce.passes import expressions, statements

_LARGE_SHARE, _LEAST_LARGE_CUT = 0.04, 30  # of the source, and in characters
_MOST_CUTS = 12
_SUFFIXES = {"int": "", "uint": "u", "long": "L", "ulong": "UL", "float": "f", "double": ""}


class RunFacts(NamedTuple):
    """What is known of the present candidate's launch."""

    kernel: str = ""
    arguments: Mapping[str, LaunchArgument] = {}
    values: Mapping[tuple[int, int], SeenValue] = {}


_NO_FACTS = RunFacts()  # with this default, these functions fit into a `Pass`


def _is_numeric(type_: Type) -> bool:
    return type_.scalar.is_integer or type_.scalar.is_float


def _scalar_literal(value: Number, scalar: Scalar) -> str:
    if not math.isfinite(value):
        return "NAN" if math.isnan(value) else "INFINITY" if value > 0 else "-INFINITY"
    digits = "-0" if scalar.is_float and math.copysign(1, value) < 0 and not value else scalar.shown(value)
    return digits + (".0" if scalar.is_float and digits.lstrip("-").isdigit() else "") + _SUFFIXES.get(scalar.name, "")


def literal(lanes: Sequence[Number], type_: Type) -> str:
    """Returns an operand that has this type and these values."""
    scalar = scalar_of(type_)
    texts = [_scalar_literal(each, scalar) for each in lanes]
    if type_.is_vector:
        return f"({scalar.name}{type_.length})({', '.join(texts if len(set(texts)) > 1 else texts[:1])})"
    if scalar.name not in _SUFFIXES or (scalar.name == "double" and not math.isfinite(lanes[0])):
        return f"({scalar.name}){texts[0]}"
    return f"({texts[0]})" if texts[0].startswith("-") else texts[0]


def _replacements(syntax: Syntax, facts: RunFacts, *, are_constant: bool) -> Iterator[Change]:
    for _, node in expressions.used_values(syntax):
        inner = plain(node)
        seen = facts.values.get(span(inner))
        is_addressed = bool(node.user and node.user.kind == NodeKind.UNARY and node.user.operator == "&")
        is_replaceable = is_pure(node) and not is_addressed and not expressions.FLAGS.search(node.source)
        if seen and seen.is_constant == are_constant and _is_numeric(inner.type) and is_replaceable:
            text = literal(seen.lanes, inner.type)
            yield (put(node, f"({text})" if syntax.text.startswith(".", span(node)[1]) else text),)


def by_constant_values(syntax: Syntax, facts: RunFacts = _NO_FACTS) -> Iterator[Change]:
    """Replaces an expression that always has the same value: `width - 1` becomes `130`."""
    return _replacements(syntax, facts, are_constant=True)


def by_last_values(syntax: Syntax, facts: RunFacts = _NO_FACTS) -> Iterator[Change]:
    """Replaces any other expression by the value that it last had: `in[i] * 4` becomes `NAN`."""
    return _replacements(syntax, facts, are_constant=False)


def arguments_as_literals(syntax: Syntax, facts: RunFacts = _NO_FACTS) -> Iterator[Change]:
    """`kernel void k(int n) { f(n); }` becomes `kernel void k() { f(3); }`."""
    for kernel in (each for each in syntax.functions if each.name == facts.kernel):
        for index, parameter in enumerate(kernel.parameters):
            given, type_, uses = facts.arguments.get(parameter.name), parameter.type, syntax.uses[parameter]
            is_plain = _is_numeric(type_) and syntax.is_fixed(parameter) and all(map(is_written, uses))
            if isinstance(given, ValueArgument) and is_plain:
                scalar = scalar_of(type_)
                starts = range(0, scalar.size * (type_.length if type_.is_vector else 1), scalar.size)
                lanes = [scalar.from_bits(int.from_bytes(given.data[at : at + scalar.size], "little")) for at in starts]
                removal = list_removal([span(each) for each in kernel.parameters], index)
                yield removal, *(put(use, literal(lanes, type_)) for use in uses)


def variables_as_arguments(syntax: Syntax, facts: RunFacts = _NO_FACTS) -> Iterator[Change]:
    """`kernel void k() { float x = f(); … }` becomes `kernel void k(float x) { … }`, and gets the value of `f()`.

    The optimiser cannot fold an argument, as it can a literal.
    """
    return expressions.variables_as_parameters(syntax)


def largest_cuts(syntax: Syntax, facts: RunFacts = _NO_FACTS) -> Iterator[Change]:
    """Yields the few changes of other passes that remove most. After one of them, all later builds are quicker."""

    def saving(change: Change) -> int:
        return sum(len("".join(syntax.text[start:end].split())) - len(new) for start, end, new in change)

    changes = [*statements.control(syntax), *by_constant_values(syntax, facts), *by_last_values(syntax, facts)]
    least = max(_LARGE_SHARE * len("".join(syntax.text.split())), _LEAST_LARGE_CUT)
    return iter(sorted((each for each in changes if saving(each) >= least), key=saving, reverse=True)[:_MOST_CUTS])


def _argument_for(variable: Node, facts: RunFacts) -> ValueArgument | None:
    type_, initialiser = variable.type, variable.initialiser
    seen = facts.values.get(span(plain(initialiser))) if initialiser and _is_numeric(type_) else None
    if not seen or (not type_.scalar.is_float and not all(map(math.isfinite, seen.lanes))):
        return None
    scalar, size = scalar_of(type_), type_.size
    if "size_t" in type_.spelling or "bool" in type_.spelling:  # the pass declares these with 32 bits
        scalar, size = Scalar(4, is_unsigned=True), 4
    data = b"".join(scalar.to_bits(each).to_bytes(scalar.size, "little") for each in seen.lanes)
    return ValueArgument((data * size)[:size] if len(seen.lanes) == 1 else data.ljust(size, b"\0"))


PASSES = (largest_cuts, by_constant_values, by_last_values, arguments_as_literals, variables_as_arguments)


def proposals(tree: Tree, name: str, facts: RunFacts) -> tuple[list[Change], dict[str, ValueArgument]]:
    """Returns the named pass's changes, and the further arguments that they need. It runs in the front end."""
    syntax, propose = Syntax(tree), next(each for each in PASSES if each.__name__ == name)
    variables = syntax.nodes(NodeKind.VARIABLE) if propose is variables_as_arguments else ()
    found = ((variable.name, _argument_for(variable, facts)) for function, variable in variables if function.is_kernel)
    arguments = {name: argument for name, argument in found if argument and name not in facts.arguments}
    return list(dict.fromkeys(propose(syntax, facts))), arguments
