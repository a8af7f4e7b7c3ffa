"""The spec's general restrictions, as far as clang lets them through."""

import re
from collections.abc import Iterator

from clinic.kernel.libclang import clang
from clinic.kernel.model import Flaw, Repair, Severity, Span
from clinic.kernel.rule import replace, rule
from clinic.kernel.tree import Function, K, Node, Tree, reached_from

_RESERVED_NAME = re.compile(
    r"bool\d+|quad\d*|(float|double)\d+x\d+|(u?(char|short|int|long)|half|float|double)([1579]|1[0-5])"
)
_RESERVED_TYPE = re.compile(r"\b(?:unsigned )?long (?:long|double)\b|_Complex")
_DIMENSIONAL = "get_(global|local|group|enqueued_local|num)_(id|size|offset|groups)"
_PRAGMA = rb"OPENCL\s+EXTENSION\s+(?:all|%s)\s*:\s*enable"


def _cycles(tree: Tree) -> Iterator[list[tuple[Function, Node]]]:
    """Each call that closes a cycle, after the calls that lead round to it."""
    done: set[Function] = set()
    path: dict[Function, Node] = {}

    def visit(function: Function) -> Iterator[list[tuple[Function, Node]]]:
        done.add(function)
        for call, callee in function.calls.items():
            path[function] = call
            if callee in path:
                steps = list(path.items())
                yield steps[list(path).index(callee) :]
            elif isinstance(callee, Function) and callee not in done:
                yield from visit(callee)
            del path[function]

    for function in tree.functions:
        if function not in done:
            yield from visit(function)


@rule("recursion", "restrictions")
def recursion(tree: Tree) -> Iterator[Flaw]:
    """A function calls itself, directly or through others.

    A device need not have a stack. Compilers seldom say so: they crash, or never finish inlining.

    Bad:
        static int sum(int n) { return n ? n + sum(n - 1) : 0; }
        kernel void k(global int *v) { v[0] = sum(v[1]); }
    Good:
        static int sum(int n) { int total = 0; while (n) total += n--; return total; }
        kernel void k(global int *v) { v[0] = sum(v[1]); }
    """
    for steps in {steps[0][0]: steps for steps in _cycles(tree)}.values():
        (first, _), (_, closing) = steps[0], steps[-1]
        if any(node.kind == K.BLOCK for _, call in steps for node in call.ancestors()):
            continue  # a kernel that enqueues itself
        through = "".join(f" through `{function.name}`" for function, _ in steps[1:2])
        related = tuple((call.span, f"`{function.name}` goes on here") for function, call in steps[:-1])
        message = f"`{first.name}` calls itself{through}, and OpenCL C has no recursion"
        yield Flaw(closing.span, message, "write a loop, with an array for a stack if it needs one", related)


@rule("undefined-symbol", "storage-class-specifiers")
def undefined_symbol(tree: Tree) -> Iterator[Flaw]:
    """A kernel uses a function or an `extern` variable that is declared and never defined.

    That is right only for a part that `clLinkProgram` joins with another. Some compilers crash on it.

    Bad:
        extern constant float gains[4];
        kernel void k(global float *v) { v[0] *= gains[1]; }
    Good:
        constant float gains[4] = {1, 2, 4, 8};
        kernel void k(global float *v) { v[0] *= gains[1]; }
    """
    if not tree.unit.is_whole:
        return
    declared = [cursor for cursor in tree.top_level if cursor.kind in (K.FUNCTION, K.VARIABLE)]
    declared += [node.cursor for _, node in tree.all(K.VARIABLE) if clang.Cursor_hasVarDeclExternalStorage(node.cursor)]
    undefined = {
        node.name: node for cursor in declared if not tree.is_defined(cursor) and (node := tree.declared(cursor))
    }
    # The vendor's compiler may supply a reserved name, an overload of a built-in, or an intrinsic named by `asm`.
    undefined = {
        name: node for name, node in undefined.items() if not re.search(r"\b(asm|overloadable)\b", node.heading)
    }
    # The host file may hold the definition in another string, and join the two.
    undefined = {name: node for name, node in undefined.items() if name.encode() not in (tree.unit.context or b"")}
    has_variables = any(node.kind == K.VARIABLE for node in undefined.values())
    for function in reached_from(tree.kernels) if undefined else ():
        uses = [(call, callee) for call, callee in function.calls.items() if isinstance(callee, str)]
        names = function.index[K.NAME] if has_variables else []
        uses += [(name, name.name) for name in names if name.variable and not tree.is_defined(name.variable.cursor)]
        for use, name in uses:
            is_measured = any(node.kind == K.SIZEOF for node in use.ancestors())
            if name in undefined and not name.startswith("_") and name != "printf" and not is_measured:
                node = undefined.pop(name)
                help = "define it; if `clLinkProgram` joins this with another part, ignore this rule"
                message = f"`{name}` is declared but never defined"
                yield Flaw(use.span, message, help, ((node.span, "the declaration"),), is_harmless_here=True)


@rule("inline-without-static", "storage-class-specifiers", "warning")
def inline_without_static(tree: Tree) -> Iterator[Flaw]:
    """A function is `inline` and neither `static` nor `extern`.

    As in C99, it then has no definition that can be called. Where the compiler chooses not to inline it, as with
    `-cl-opt-disable`, the program does not link.

    Bad:
        inline float twice(float x) { return 2 * x; }
        kernel void k(global float *v) { v[0] = twice(v[0]); }
    Good:
        static inline float twice(float x) { return 2 * x; }
        kernel void k(global float *v) { v[0] = twice(v[0]); }
    """
    if tree.version < (1, 2) or "++" in tree.unit.options:
        return
    for function in reached_from(tree.kernels):
        node = function.node
        if function.is_kernel or not clang.Cursor_isFunctionInlined(node.cursor):
            continue
        headings = [each.heading for each in tree.declarations_of(node)]
        if all(
            "inline " in each and not re.search(r"\b(static|extern|always_inline|gnu_inline)\b", each)
            for each in headings
        ):
            before = Span(node.span.file, node.extent.start, node.span.start)
            help = "write `static inline`"
            edit = replace(tree, before, r"(.*?)\b((?:__)?inline\b.*)", r"\1static \2", help, typed=False)
            message = f"`{function.name}` is `inline` without `static`, so it has no definition if it is not inlined"
            repair = edit if len(headings) == 1 else None
            yield Flaw(node.span, message, help, (), repair, is_harmless_here=True)


def _declarations(tree: Tree) -> Iterator[Node]:
    """Whatever spells a type: in the functions, and at the top level with the members of structs."""
    for top in tree.declarations(K.TYPEDEF, K.VARIABLE, K.STRUCT, K.UNION):
        yield from (node for node in top.walk() if node.kind in (K.TYPEDEF, K.VARIABLE, K.FIELD))
    for kind in (K.PARAMETER, K.VARIABLE, K.TYPEDEF, K.FIELD, K.CAST):
        yield from (node for _, node in tree.all(kind))
    yield from (function.node for function in tree.functions)


@rule("reserved-type", "reserved-data-types")
def reserved_type(tree: Tree) -> Iterator[Flaw]:
    """A type that OpenCL C reserves is used or defined.

    `long long` is reserved for 128 bits. Some compilers give it 64, some 128, and some crash.

    Bad:
        kernel void k(global unsigned long long *v) { v[0] = 0; }
    Good:
        kernel void k(global ulong *v) { v[0] = 0; }
    """
    for node in _declarations(tree):
        is_typedef = node.kind == K.TYPEDEF
        if is_typedef and _RESERVED_NAME.fullmatch(node.name):
            message = f"`{node.name}` is reserved for a type of OpenCL C's own"
            yield Flaw(node.span, message, "rename it", severity="warning", is_harmless_here=True)
        if not _RESERVED_TYPE.search(node.type.canonical):
            continue
        written = tree.type(clang.getTypedefDeclUnderlyingType(node.cursor)) if is_typedef else node.type
        found = _RESERVED_TYPE.search(
            written.spelling.partition("(")[0] if node.kind == K.FUNCTION else written.spelling
        )
        if found:
            name = found[0]
            other = {"long long": "long", "unsigned long long": "ulong", "long double": "double"}.get(name, "float2")
            extent = node.extent
            words = re.search(r"(unsigned\s+)?long\s+(long(\s+int)?|double)\b", tree.text(extent))
            span = Span(extent.file, extent.start + words.start(), extent.start + words.end()) if words else node.span
            repair = Repair(f"write `{other}`", ((span, other),), is_safe=False) if words else None
            help = f"use `{other}`" + ", which has 64 bits on every device" * ("long" in other)
            yield Flaw(
                span, f"`{name}` is reserved, and is no type of OpenCL C", help, (), repair, is_harmless_here=True
            )


@rule("forbidden-declaration", "restrictions")
def forbidden_declaration(tree: Tree) -> Iterator[Flaw]:
    """Something is declared in a way that the spec forbids and clang accepts.

    That is a struct that ends in an array without a size, an image with `const` or `volatile`, a kernel's parameter
    that only another kernel could fill, and a queue, an event or a range at program scope.

    Bad:
        typedef struct { int count; float values[]; } List;
        kernel void k(global List *list) { list->values[0] = 0; }
    Good:
        kernel void k(global float *values, int count) { values[0] = 0; }
    """
    for node in _declarations(tree):
        type_, message, help = node.type, "", ""
        if node.kind == K.FIELD and type_.is_array and type_.length < 0:
            message, help = f"`{node.name}` has no size, and OpenCL C has no flexible members", "pass it as a buffer"
        elif node.kind == K.PARAMETER and "image" in type_.canonical and re.search(r"\bimage\dd\w*_t$", type_.base):
            if re.search(r"\b(const|volatile)\b", type_.canonical):
                message = f"`{node.name}` is an image, which may not be `const` or `volatile`"
                yield Flaw(node.span, message, "`read_only` says that", severity="warning", is_harmless_here=True)
            continue
        elif node.kind == K.PARAMETER and type_.base in ("clk_event_t", "reserve_id_t"):
            if node.parent and "device_kernel" in node.parent.type.canonical:
                message, help = f"the host cannot pass a `{type_.base}` to a kernel", "make it inside the kernel"
        elif node.kind == K.VARIABLE and not node.parent and {type_.base, *type_.typedefs} & {"queue_t", "ndrange_t"}:
            message, help = f"a `{type_.spelling}` may not be at program scope", "declare it inside the kernel"
        if message:
            yield Flaw(node.span, message, help, is_harmless_here=True)


@rule("implementation-defined", "restrictions", "note")
def implementation_defined(tree: Tree) -> Iterator[Flaw]:
    """The spec leaves it to each driver whether this works.

    That is a call of a kernel that has `local` variables, a jump into a loop, a sampler that is declared in an inner
    block, and assembly.

    Bad:
        kernel void inner(global int *v) { local int shared; }
        kernel void outer(global int *v) { inner(v); }
    Good:
        static void inner(global int *v, local int *shared) {}
        kernel void outer(global int *v) { local int shared; inner(v, &shared); }
    """
    for function in tree.functions:
        for call, callee in function.calls.items():
            variables = callee.index[K.VARIABLE] if isinstance(callee, Function) and callee.is_kernel else []
            if any(variable.type.space == "local" for variable in variables):
                message = f"`{call.name}` is a kernel with `local` variables, and drivers differ on calls of it"
                yield Flaw(call.span, message, "move its body to a function that takes `local` pointers")
        labels = {label.name: label for label in function.index[K.LABEL]}
        for jump in function.index[K.GOTO]:
            label = labels.get(jump.source.removeprefix("goto").strip())
            loops = [node for node in label.ancestors() if node.kind in (K.FOR, K.WHILE, K.DO)] if label else []
            if loops and loops[0] not in jump.ancestors():
                yield Flaw(jump.span, "this jumps into a loop, which a driver may refuse", "enter the loop at its top")
        for variable in function.index[K.VARIABLE] if function.is_kernel else ():
            if variable.depth > 3 and variable.type.base == "sampler_t":
                message = f"the sampler `{variable.name}` is declared in an inner block, on which drivers differ"
                yield Flaw(variable.span, message, "declare it at program scope")
        for statement in function.index[K.ASSEMBLY][:1]:
            yield Flaw(statement.span, "assembly is for one vendor's devices only", "guard it with that vendor's macro")


@rule("dimension-out-of-range", "work-item-functions", "warning")
def dimension_out_of_range(tree: Tree) -> Iterator[Flaw]:
    """A work-item function is asked about a dimension beyond the third.

    That is legal, and gives 0 for an id and 1 for a size. Dimensions are counted from 0.

    Bad:
        kernel void k(global uint *v) { v[0] = get_global_id(3); }
    Good:
        kernel void k(global uint *v) { v[0] = get_global_id(2); }
    """
    for _, call in tree.calls_of(_DIMENSIONAL):
        dimension = call.arguments[0].constant
        if dimension is not None and dimension > 2:
            message = f"`{call.name}({dimension})` is always {int(call.name.endswith(('size', 'groups')))}"
            yield Flaw(call.span, message, "the dimensions are 0, 1 and 2", is_harmless_here=True)


def _needed_extensions(tree: Tree) -> Iterator[tuple[Node, str, str]]:
    for _, call in tree.calls_of(r"atom_\w+"):
        pointee = call.arguments[0].type.inner
        kind = "extended" if re.search("min|max|and|or", call.name) else "base"
        if pointee.size == 8:
            yield call, f"`{call.name}` on 64 bits", f"cl_khr_int64_{kind}_atomics"
        elif tree.version < (1, 1):
            yield call, f"`{call.name}`", f"cl_khr_{pointee.space}_int32_{kind}_atomics"
    for _, call in tree.calls_of(r"write_image\w+") if tree.version < (2, 0) else ():
        if "image3d" in call.arguments[0].type.base:
            yield call, "writing to a 3D image", "cl_khr_3d_image_writes"
    for node in _declarations(tree) if tree.version < (1, 2) else ():
        if re.search(r"\bdouble\b", node.type.canonical):
            yield node, "`double`", "cl_khr_fp64"
    for _, node in tree.all(K.BINARY) if tree.version < (1, 1) else ():
        if node.operator == "=" and node.children[0].bare.kind != K.NAME and 0 < node.type.size < 4:
            yield node, "storing fewer than 4 bytes", "cl_khr_byte_addressable_store"


@rule("extension-not-enabled", "extensions", "warning")
def extension_not_enabled(tree: Tree) -> Iterator[Flaw]:
    """A feature is used without the `#pragma` that enables its extension.

    clang no longer asks for it, and older compilers do.

    Bad:
        kernel void k(global long *total) { atom_add(total, 1); }
    Good:
        #pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
        kernel void k(global long *total) { atom_add(total, 1); }
    """
    seen: set[str] = set()
    for node, feature, extension in _needed_extensions(tree):
        if extension not in seen and not any(re.search(_PRAGMA % extension.encode(), text) for text in tree.texts):
            help = f"write `#pragma OPENCL EXTENSION {extension} : enable` before it"
            message = f"{feature} needs `{extension}`, which is not enabled"
            # No current driver is known to insist on it for 64-bit atomics.
            severity: Severity | None = "note" if "int64" in extension else None
            yield Flaw(node.span, message, help, severity=severity, is_harmless_here=True)
        seen.add(extension)
