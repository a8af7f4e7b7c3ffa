"""Vectors: clang's errors about them, and what it accepts although it is wrong or not portable."""

import re
from collections.abc import Iterator

from clinic.findings.words import listed
from clinic.kernel.model import Flaw, Repair, Span
from clinic.kernel.rule import Diagnostic, explains, operands, plain, replace, rule, shown
from clinic.kernel.tree import K, Node, Tree

_VECTOR = r"(?:u?(?:char|short|int|long)|half|float|double)(?:2|3|4|8|16)"
_COMPARISONS = ("<", "<=", ">", ">=", "==", "!=", "&&", "||", "!")


@explains(
    "vector-literal",
    "vector-literals",
    rf"unexpected type name '({_VECTOR})'|identifier 'make_({_VECTOR})'|elements in vector initiali",
)
def vector_literal(error: Diagnostic, found: re.Match[str]) -> Flaw | None:
    """A vector is built as in GLSL or CUDA, or from the wrong number of components.

    Bad:
        kernel void k(global float2 *v) { v[0] = float2(1, 2); }
    Good:
        kernel void k(global float2 *v) { v[0] = (float2)(1, 2); }
    """
    name = found[1] or found[2]
    if not name:
        return Flaw(error.span, plain(error.message), "give one value for all components, or one for each")
    if not error.tree.content(error.span.file)[error.span.end :].lstrip().startswith(b"("):
        return None
    help = f"write `({name})(…)`"
    repair = replace(error.tree, error.span, rf"(?:make_)?({name})", r"(\1)", help, typed=False)
    return Flaw(error.span, f"`{name}` has no constructor: the type goes in parentheses", help, (), repair)


@explains("vector-scalar-rank", "usual-arithmetic-conversions", "scalar operand type has greater rank")
def vector_scalar_rank(error: Diagnostic, _: re.Match[str]) -> Flaw:
    """A vector is combined with a scalar of a wider type than its components.

    A literal such as `0.5` is a `double`. Devices without doubles accept it, so this appears on moving to another.

    Bad:
        kernel void k(global float4 *v) { v[0] = v[0] * 0.5; }
    Good:
        kernel void k(global float4 *v) { v[0] = v[0] * 0.5f; }
    """
    types = re.findall("`([^`]*)`", plain(error.message))
    vector, scalar = sorted(types, key=lambda name: not name[-1:].isdigit())[:2] if types[1:] else ("vector", "scalar")
    for span in error.ranges if vector.endswith(tuple(f"float{n}" for n in (2, 3, 4, 8, 16))) else ():
        number = r"[-+]?(\d+\.\d*|\.\d+|\d+(?=[eE]))([eE][-+]?\d+)?"
        if repair := replace(error.tree, span, number, r"\g<0>f", "add the suffix `f`"):
            literal = error.tree.text(span)
            message = f"`{literal}` is a `double`, which cannot be combined with a `{vector}`"
            return Flaw(span, message, f"write `{literal}f`", (), repair)
    message = f"a `{scalar}` cannot be combined with a `{vector}`, whose components are narrower"
    return Flaw(error.span, message, "cast the scalar to the type of the components")


@explains(
    "vector-conversion",
    "explicit-conversions",
    "between (ext-)?vector type|vector of .* incompatible type .*vector of|scalar type \\(.*vector of",
)
def vector_conversion(error: Diagnostic, _: re.Match[str]) -> Flaw:
    """A vector is used as one of another type, or as a condition.

    Vectors are never converted implicitly, and a cast does not convert them either.

    Bad:
        kernel void k(global int4 *out, float4 v) { *out = (int4)v; }
    Good:
        kernel void k(global int4 *out, float4 v) { *out = convert_int4(v); }
    """
    if "statement requires" in error.message:
        help = "use `any(…)` or `all(…)`, or `select` to choose for each component"
        return Flaw(error.subject, "this is a vector, but a condition must be a scalar", help)
    return Flaw(
        error.span, plain(error.message), "`convert_<type>(…)` converts the values, and `as_<type>(…)` the bits"
    )


@explains(
    "call-mismatch", "built-in-functions", "call to '(\\w+)' is ambiguous|no matching function for call to '(\\w+)'"
)
def call_mismatch(error: Diagnostic, found: re.Match[str]) -> Flaw:
    """No one version of a built-in function takes these arguments.

    Built-in functions are overloaded, and most want all their arguments in one type.

    Bad:
        kernel void k(global int *v, int n) { v[min(get_global_id(0), n)] = 0; }
    Good:
        kernel void k(global int *v, int n) { v[min((int)get_global_id(0), n)] = 0; }
    """
    name = found[1] or found[2]
    types = [each.bare.type for each in operands(error)]
    spelled = [
        type_.spelling if type_.is_pointer or type_.is_array else _unqualified(type_.spelling) for type_ in types
    ]
    given = f"`({', '.join(spelled)})`" if types else "these arguments"
    if found[1]:
        is_mixed = len({type_.base for type_ in types}) > 1
        help = f"cast {listed((f'the `{each}`' for each in dict.fromkeys(spelled)), 'or')} so that they have one type"
        help = help if is_mixed else "cast the argument to the type that is meant, such as `float`"
        return Flaw(error.span, f"several versions of `{name}` fit {given} equally well", help)
    help = "check the number of arguments, and their types and address spaces"
    if name.startswith(("atomic_", "atom_")):
        help = "atomics need a pointer to a `global` or `local` integer; for a `float`, loop on `atomic_cmpxchg`"
    elif "_image" in name:
        help = "a `read_only` image cannot be written, nor a `write_only` one read; also check the coordinates' type"
    return Flaw(error.span, f"no version of `{name}` takes {given}", help)


def _unqualified(spelling: str) -> str:
    return re.sub(r"\b(const|volatile|global|local|constant) ", "", spelling)


def _has_effect(node: Node) -> bool:
    return any(each.is_assignment or (each.kind == K.CALL and each.type.base == "void") for each in node.walk())


@rule("comma-for-vector", "vector-literals", "warning")
def comma_for_vector(tree: Tree) -> Iterator[Flaw]:
    """A list in parentheses becomes a vector without the vector's type in front of it.

    That is the comma operator: all components get the last value.

    Bad:
        kernel void k(global float2 *v) { v[0] = (1.0f, 2.0f); }
    Good:
        kernel void k(global float2 *v) { v[0] = (float2)(1.0f, 2.0f); }
    """
    for _, node in tree.all(K.PARENTHESES):
        inner = node.children[0]
        if inner.kind != K.BINARY or inner.operator != "," or _has_effect(inner.children[0]):
            continue
        above = [each for each in node.ancestors() if each.depth >= (node.user.depth if node.user else 0)]
        vector = next((each.type for each in above if each.type.is_vector), None)
        if vector and not node.type.is_vector and not (node.user and node.user.kind == K.INITIALISERS):
            help = f"write `({vector.base})` in front of it"
            repair = replace(tree, node.extent, r"\(.*\)", rf"({vector.base})\g<0>", help, safe=False)
            message = (
                f"these commas are operators, so every component gets {shown(inner.children[1], 'the last value')}"
            )
            yield Flaw(node.span, message, help, (), repair)


@rule("vector-subscript", "vector-components", "warning")
def vector_subscript(tree: Tree) -> Iterator[Flaw]:
    """A vector's component is selected with `[]`.

    OpenCL C has only `.x` and `.s0`. Compilers that are built on clang accept a subscript, and others do not.

    Bad:
        kernel void k(global float *out, float4 v) { *out = v[3]; }
    Good:
        kernel void k(global float *out, float4 v) { *out = v.w; }
    """
    for _, node in tree.all(K.SUBSCRIPT):
        vector, index = node.children
        if not vector.type.is_vector:
            continue
        value, repair = index.constant, None
        help = "copy the vector to an array with `vstore`, or use a union"
        if value is not None and 0 <= value < vector.type.length:
            component = f".{'xyzw'[value]}" if vector.type.length <= 4 else f".s{value:x}"
            help = f"write `{component}`"
            brackets = Span(node.extent.file, vector.extent.end, node.extent.end)
            repair = replace(tree, brackets, r"\s*\[\s*\d+\s*\]", component, help)
        message = f"a `{vector.type.base}` has no subscript in OpenCL C"
        yield Flaw(node.span, message, help, (), repair, is_harmless_here=True)


def _is_vector_truth(node: Node) -> bool:
    inner = node.bare
    if inner.kind == K.CALL and inner.name.startswith("convert_"):
        inner = inner.arguments[0].bare
    is_test = inner.operator in _COMPARISONS or (
        inner.kind == K.CALL and bool(re.match("is(less|greater|equal|nan)", inner.name))
    )
    return is_test and inner.type.is_vector


@rule("vector-truth-is-minus-one", "operators-relational", "warning")
def vector_truth_is_minus_one(tree: Tree) -> Iterator[Flaw]:
    """The result of a vector comparison is added or multiplied as if true were 1.

    For a scalar it is 1, but for each component of a vector it is -1.

    Bad:
        kernel void k(global int4 *count, float4 v) { *count += v > 0; }
    Good:
        kernel void k(global int4 *count, float4 v) { *count -= v > 0; }
    """
    for kind in (K.BINARY, K.COMPOUND_ASSIGNMENT):
        for _, node in tree.all(kind):
            if node.operator not in ("+", "+=", "*", "*=") or not node.type.is_vector:
                continue
            truths = list(filter(_is_vector_truth, node.children))
            is_negated = node.user is not None and node.user.operator in ("-", "-=")
            is_counted_on = any(child.bare.operator == "-" or child.bare.constant == 1 for child in node.children)
            if len(truths) == 1 and not is_negated and not is_counted_on:
                message = f"{shown(truths[0])} is -1 where it is true, not 1, because it is a vector"
                help = "negate it, or use `select`"
                extent = truths[0].extent
                repair = Repair("negate it", ((extent, f"(-({tree.text(extent)}))"),), is_safe=False)
                yield Flaw(truths[0].span, message, help, (), repair, is_harmless_here=True)
