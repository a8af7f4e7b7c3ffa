"""`printf`, which is stricter than C's."""

import re
from collections.abc import Iterator

from clinic.findings.words import counted
from clinic.kernel.model import Flaw, Repair, Span
from clinic.kernel.rule import rule, shown
from clinic.kernel.tree import Function, K, Node, Tree

_CONVERSION = re.compile(
    r"%(?P<flags>[-+ #0]*(?:\d+|\*)?(?:\.(?:\d*|\*))?)(?:v(?P<lanes>\d*))?"
    r"(?P<length>hh|hl|h|ll|l|[jztL])?(?P<letter>.|$)"
)
_LENGTHS = {1: "hh", 2: "h", 4: "hl", 8: "l"}
_INTEGERS, _FLOATS = "diouxX", "fFeEgGaA"


class Unresolved(Exception):
    def __init__(self, node: Node) -> None:
        self.node = node


def literals(function: Function, expression: Node, depth: int = 0) -> list[Node]:
    """The string literals that an expression can be. Raises `Unresolved` with the part that is none."""
    node = expression.bare
    variable = node.variable
    if node.kind == K.STRING:
        return [node]
    if depth > 16:
        raise Unresolved(node)
    if node.kind in (K.CAST, K.CONDITIONAL):
        parts = node.children[-1:] if node.kind == K.CAST else node.children[1:]
        return [literal for part in parts for literal in literals(function, part, depth + 1)]
    if variable and variable.kind == K.PARAMETER:
        if function.is_kernel or variable not in function.parameters:
            raise Unresolved(variable)
        index = function.parameters.index(variable)
        callers = node.tree.callers(function)
        return [literal for caller, call in callers for literal in literals(caller, call.arguments[index], depth + 1)]
    changes = function.assignments.get(variable, []) if variable else []
    values = [variable.initialiser] if variable and variable.initialiser else []
    values += [change.children[1] for change in changes if change.operator == "="]
    if not values:
        raise Unresolved(node)
    return [literal for value in values for literal in literals(function, value, depth + 1)]


def _is_from_host(node: Node) -> bool:
    parts = (each.variable or each for each in node.walk())
    return (
        any(part.kind == K.PARAMETER and part.type.is_pointer for part in parts) or node.type.inner_space != "constant"
    )


@rule("printf-format-not-constant", "printf-format-string")
def printf_format_not_constant(tree: Tree) -> Iterator[Flaw]:
    """The format of `printf` is not known when the kernel is compiled.

    Most drivers keep the formats on the host, and the device sends only a number.

    Bad:
        kernel void k(constant char *format, int n) { printf(format, n); }
    Good:
        kernel void k(int n) { printf("%d\\n", n); }
    """
    for function, call in tree.calls_of("printf"):
        try:
            literals(function, call.arguments[0])
        except Unresolved as unresolved:
            node, help = unresolved.node, "write the format as a literal in the call"
            if _is_from_host(node):
                related = ((node.span, "the host fills this"),) * (node.kind == K.PARAMETER)
                yield Flaw(call.arguments[0].span, "the format is not known until the kernel runs", help, related)
            else:
                message = "the compiler may not be able to tell which format this is"
                yield Flaw(call.arguments[0].span, message, help, severity="warning", is_harmless_here=True)


def _formats(tree: Tree) -> Iterator[tuple[Function, Node, Node, list[re.Match[str]]]]:
    for function, call in tree.calls_of("printf"):
        try:
            found = literals(function, call.arguments[0])
        except Unresolved:
            continue
        for literal in found:
            conversions = [each for each in _CONVERSION.finditer(literal.name[1:-1]) if each[0] != "%%"]
            yield function, call, literal, conversions


def _is_all_that_was_meant(conversion: re.Match[str], new: str, literal: Node, argument: Node) -> bool:
    """The new conversion prints the same thing in the same way, on any device, and no other call shares the format."""
    lanes, user = max(argument.type.length, 0) * argument.type.is_vector, literal.user
    return (
        new.endswith(conversion["letter"])
        and int(conversion["lanes"] or 0) == lanes
        and not re.search(r"size_t|ptr\w*_t", argument.bare.type.spelling)
        and bool(user and user.kind == K.CALL and user.name == "printf")
    )


def _respelled(literal: Node, conversion: re.Match[str], argument: Node) -> Repair | None:
    new = _fitting(conversion, argument)
    extent, source = literal.extent, literal.source
    if source.count(conversion[0]) != 1 or not source.startswith('"'):
        return None
    start = extent.start + source.index(conversion[0])
    edit = Span(extent.file, start, start + len(conversion[0])), new
    return Repair(f"write `{new}`", (edit,), _is_all_that_was_meant(conversion, new, literal, argument))


def _fitting(conversion: re.Match[str], argument: Node) -> str:
    """The conversion that prints an argument in the way that was meant."""
    type_, letter = argument.type, conversion["letter"]
    scalar = type_.scalar
    if type_.is_pointer:
        return f"%{conversion['flags']}{'s' if letter == 's' else 'p'}"
    if letter == "c" and type_.is_integer and type_.size < 8:
        return f"%{conversion['flags']}c"
    if scalar.is_float != (letter in _FLOATS) or letter not in _INTEGERS + _FLOATS:
        letter = "f" if scalar.is_float else "u" if scalar.base.startswith("u") else "d"
    if type_.is_vector:
        return f"%{conversion['flags']}v{type_.length}{_LENGTHS.get(scalar.size, '')}{letter}"
    return f"%{conversion['flags']}{'l' * (scalar.is_integer and scalar.size == 8)}{letter}"


def _malformed(conversion: re.Match[str], version: tuple[int, int]) -> str | None:
    lanes, length, letter = conversion["lanes"], conversion["length"], conversion["letter"]
    if not letter or letter not in _INTEGERS + _FLOATS + "csp":
        return "is no conversion of OpenCL C"
    if "*" in conversion["flags"]:
        return "takes its width from an argument, which OpenCL C does not allow"
    if length in ("ll", "j", "L") or (length in ("z", "t") and version < (3, 1)):
        return f"has the modifier `{length}`, which is reserved"
    if lanes is not None and (lanes not in ("2", "3", "4", "8", "16") or letter in "csp"):
        return "describes no vector"
    if lanes and not length:
        return "is for a vector, and lacks the length modifier that gives the type of its components"
    if (length == "hl" and not lanes) or (length and letter in "csp"):
        return f"cannot have the modifier `{length}`"
    return None


@rule("printf-conversion", "printf-format-string")
def printf_conversion(tree: Tree) -> Iterator[Flaw]:
    """A format of `printf` has a conversion that OpenCL C does not define.

    Bad:
        kernel void k(int2 cell) { printf("%v2d\\n", cell); }
    Good:
        kernel void k(int2 cell) { printf("%v2hld\\n", cell); }
    """
    for _, call, literal, conversions in _formats(tree):
        for index, conversion in enumerate(conversions, 1):
            if flaw := _malformed(conversion, tree.version):
                arguments = [each for each in call.arguments[index:][:1] if "*" not in conversion[0]]
                fitting = [
                    _fitting(conversion, each) for each in arguments if conversion["length"] or conversion["lanes"]
                ]
                help = f"write `{fitting[0]}`" if fitting else "write a number for a width, and `%%` for a percent sign"
                repair = _respelled(literal, conversion, arguments[0]) if fitting else None
                yield Flaw(literal.span, f"`{conversion[0]}` {flaw}", help, (), repair, is_harmless_here=True)


def _mismatch(function: Function, conversion: re.Match[str], argument: Node, literal: Node) -> Flaw | None:
    type_, letter, written = argument.type, conversion["letter"], argument.bare.type.spelling
    about = f"`{conversion[0]}` is given {shown(argument, 'a value')}, which is a `{written}`"
    if letter == "s":
        try:
            literals(function, argument)
        except Unresolved as unresolved:
            if _is_from_host(unresolved.node) or not type_.is_pointer:
                return Flaw(argument.span, f"{about}; it prints only string literals", "print each character with `%c`")
        return None
    if letter == "p":
        return None if type_.is_pointer else Flaw(argument.span, about, "pass a pointer")
    scalar, fitting = type_.scalar, _fitting(conversion, argument)
    if not scalar.is_integer and not scalar.is_float:
        help = "pass its members one by one" if type_.is_record else "pass a number, or use `%p`"
        return Flaw(argument.span, about, help, is_harmless_here=type_.is_pointer)
    repair = _respelled(literal, conversion, argument)
    lanes = int(conversion["lanes"] or 0)
    if scalar.is_float != (letter in _FLOATS) or lanes != max(type_.length, 0):
        return Flaw(argument.span, about, f"write `{fitting}`", (), repair and repair._replace(is_safe=False))
    if lanes and conversion["length"] != _LENGTHS.get(scalar.size):
        return Flaw(argument.span, about, f"write `{fitting}`", (), repair)
    if not lanes and scalar.is_integer and (scalar.size == 8) != (conversion["length"] in ("l", "z", "t")):
        help = f"write `{fitting}`" + ", and cast to `ulong`: the width of `size_t` varies" * ("size_t" in written)
        return Flaw(argument.span, about, help, severity="warning", is_harmless_here=True)
    return None


@rule("printf-argument", "printf-format-string")
def printf_argument(tree: Tree) -> Iterator[Flaw]:
    """The arguments of `printf` do not match its format.

    `%s` takes only a string literal, not a buffer. Compilers have crashed on that, and on a struct.

    Bad:
        kernel void k(global char *name) { printf("%s\\n", name); }
    Good:
        kernel void k(global char *name) { for (; *name; name++) printf("%c", *name); }
    """
    for function, call, literal, conversions in _formats(tree):
        if any(_malformed(conversion, tree.version) for conversion in conversions):
            continue
        values = call.arguments[1:]
        flaws = [_mismatch(function, each, value, literal) for each, value in zip(conversions, values, strict=False)]
        if len(values) < len(conversions) and not any(flaws):
            message = f"the format has {counted(len(conversions), 'conversion')} but {counted(len(values), 'value')}"
            yield Flaw(call.span, message, "pass one for each")
        yield from filter(None, flaws)
