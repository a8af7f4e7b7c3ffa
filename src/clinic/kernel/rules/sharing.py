"""Data that cannot cross between host and device as it is."""

from collections.abc import Iterator

from clinic.kernel.model import Flaw, Span
from clinic.kernel.rule import rule
from clinic.kernel.tree import Node, Tree
from clinic.kernel.types import Type

_WIDTH_VARIES = {"size_t": "ulong", "ptrdiff_t": "long", "intptr_t": "long", "uintptr_t": "ulong"}


def _element(type_: Type) -> Type:
    while type_.is_array:
        type_ = type_.inner
    return type_


def _contents(holder: Node, type_: Type) -> Iterator[tuple[Node, Type]]:
    """Each scalar or pointer in a type, with the member or the parameter that declares it."""
    element = _element(type_)
    if not element.is_record:
        yield holder, element
    for field in element.fields:
        yield from _contents(field, field.type)


def _shared(tree: Tree) -> dict[Node, tuple[Type, Node]]:
    """All that lies in kernels' buffers, with a parameter that leads to it."""
    found: dict[Node, tuple[Type, Node]] = {}
    seen = set()
    for kernel in tree.kernels:
        for parameter in kernel.parameters:
            type_ = parameter.type
            is_buffer = (type_.is_pointer or type_.is_array) and type_.inner_space in ("global", "constant")
            if is_buffer and type_.inner not in seen:
                seen.add(type_.inner)
                for holder, content in _contents(parameter, type_.inner):
                    found.setdefault(holder, (content, parameter))
    return found


def _reached_by(holder: Node, parameter: Node) -> tuple[tuple[Span, str], ...]:
    return ((parameter.span, "the kernel gets it through this buffer"),) * (holder is not parameter)


@rule("pointer-in-buffer", "restrictions", "warning")
def pointer_in_buffer(tree: Tree) -> Iterator[Flaw]:
    """A struct in a kernel's buffer holds a pointer.

    That is legal, but an address that the host stores there means nothing to the device, and one that a kernel stores
    lasts only for that launch. With shared virtual memory it works, so from OpenCL C 2.0 on this is a note.

    Bad:
        typedef struct { int count; global int *edges; } Graph;
        kernel void k(global Graph *graph, global int *out) { *out = graph->edges[0]; }
    Good:
        kernel void k(global int *edges, int count, global int *out) { *out = edges[0]; }
    """
    for holder, (content, parameter) in _shared(tree).items():
        if content.is_pointer:
            yield Flaw(
                holder.span,
                f"`{holder.name}` is a pointer inside a buffer, and pointers cannot cross from the host to the device",
                "pass the array as a buffer of its own, and keep an offset into it here",
                _reached_by(holder, parameter),
                severity="note" if tree.version >= (2, 0) else None,
                is_harmless_here=True,
            )


@rule("unportable-size-in-buffer", "built-in-scalar-data-types", "warning")
def unportable_size_in_buffer(tree: Tree) -> Iterator[Flaw]:
    """A buffer holds a `bool` or a `size_t`, whose size on the device need not be the host's.

    Bad:
        typedef struct { bool alive; float mass; } Particle;
        kernel void k(global Particle *p) { p->mass = 0; }
    Good:
        typedef struct { uint alive; float mass; } Particle;
        kernel void k(global Particle *p) { p->mass = 0; }
    """
    for holder, (content, parameter) in _shared(tree).items():
        name = "bool" if content.is_bool else next((each for each in content.typedefs if each in _WIDTH_VARIES), None)
        if name:
            yield Flaw(
                holder.span,
                f"`{holder.name}` puts a `{name}` in a buffer, and its size differs between devices and hosts",
                f"use `{_WIDTH_VARIES.get(name, 'uchar')}`, and the same `cl_` type on the host",
                _reached_by(holder, parameter),
                is_harmless_here=True,
            )
