"""Sources that cannot be judged."""

import re

from clinic.findings.words import quoted
from clinic.kernel.model import Flaw
from clinic.kernel.rule import Diagnostic, kernel_rule
from clinic.kernel.rules.names import C_HEADERS, UNKNOWN_NAME, replacement_for, version_of
from clinic.kernel.tree import Tree

NOT_CHECKED = kernel_rule(
    "not-checked",
    """A file was not checked: it is no text, is past a limit, or made the front end crash or run out of time.""",
    "",
    "warning",
    "unknown",
)
MISSING = kernel_rule(
    "missing-definitions",
    """A source needs definitions that were not given, so it cannot be judged.

    It is a header, a fragment or a template, or its program builds it with `-D` and `-I` options.

    Bad:
        kernel void k(global REAL *v) { v[0] *= GAIN; }
    Good:
        // options: -D REAL=float -D GAIN=2
        kernel void k(global REAL *v) { v[0] *= GAIN; }
    """,
    "",
    "warning",
    "unknown",
)

_PLACEHOLDER = re.compile(
    rb"\$\{?\w|%\(\w+\)[-#\d.]*[sdfgr]|\{\{|^\s*%\s*(?:if|for)\b|\{\w*\}(?=[\w *;,)\]])", re.MULTILINE
)
_VENDORS = re.compile(r"(intel|amd|arm|qcom|img)_\w+|__\w+")
_FRAGMENT = 3  # unknown names
_MOST_NAMES = 4


def _is_definable(name: str, error: Diagnostic, tree: Tree) -> bool:
    """Whether an unknown name is more likely defined elsewhere than misspelt."""
    if "did you mean" in error.message and not name.isupper():
        return False
    is_type = "type name" in error.message or re.match(
        rb"\s+[A-Za-z_]", tree.content(error.span.file)[error.span.end :][:9]
    )
    is_nearby = tree.unit.context is not None and re.search(rb"\b%s\b" % name.encode(), tree.unit.context)
    return bool(name.isupper() or is_type or is_nearby or _VENDORS.fullmatch(name))


def missing_definitions(tree: Tree, errors: list[Diagnostic]) -> Flaw | None:
    if not errors:
        return None
    source, first = tree.unit.source, errors[0]
    is_embedded = tree.unit.context is not None
    has_kernel = bool(re.search(rb"\b(__)?kernel\b[^;{}]{0,200}\(", _code(source)) or tree.kernels)
    flaw = Flaw(first.span, "", severity=None if has_kernel and not is_embedded else "note", rule=MISSING.name)
    for error in errors:
        if (absent := re.match("'(.*)' file not found", error.message)) and not re.search(C_HEADERS, error.message):
            message = f"`{absent[1]}` was not found, so the source was not checked"
            return flaw._replace(span=error.span, message=message, help="name its folder with `-I`")
        if re.search("constraint '.*' in asm", error.message):
            return flaw._replace(span=error.span, message="the source has one vendor's assembly, so it was not checked")
    if is_embedded and (
        _PLACEHOLDER.search(source) or source.count(b"{") != source.count(b"}") or b"%s" in _code(source)
    ):
        help = "`clinic run` checks the source that the program really builds"
        return flaw._replace(
            message="this string is a template or a part of a source, so it was not checked", help=help
        )
    if re.search(rb"#\s*error\s*$", tree.content(first.span.file)[max(first.span.start - 9, 0) : first.span.end]):
        message = f"the source stops with `#error {first.message}`"
        return flaw._replace(message=message, help="give the options that its program builds it with")

    unknown = {found[1]: error for error in errors[::-1] if (found := re.search(UNKNOWN_NAME, error.message))}
    unknown = {name: error for name, error in unknown.items() if not replacement_for(name) and not version_of(name)}
    names = sorted(unknown, key=lambda name: errors.index(unknown[name]))
    if has_kernel and len(names) < _FRAGMENT:
        names = [name for name in names if _is_definable(name, unknown[name], tree)]
    # A macro that is unknown, as in `DECLARE(x) int f()`, may cause syntax errors without ever being named.
    if not names and (has_kernel or not re.search(rb"\b[A-Z_]{4,}\s*\(", source)):
        return None
    # An error before the first unknown name is not caused by it.
    if has_kernel and first is not unknown[names[0]] and not re.search(UNKNOWN_NAME, first.message):
        line = slice(*sorted((first.span.start, unknown[names[0]].span.start)))
        if re.search(rb"[\r\n]", source[line]):
            return None
    more = f" and {len(names) - _MOST_NAMES} more" * (len(names) > _MOST_NAMES)
    needs = quoted(names[:_MOST_NAMES], "," if more else "and").replace(" , ", ", ") + more if names else "macros"
    help = "give the options that its program builds it with, such as `-D` and `-I`; or correct the spelling"
    if not has_kernel:
        help = "it is checked as a part of each file that includes it"
    span = unknown[names[0]].span if names else first.span
    return flaw._replace(
        span=span, message=f"the source needs {needs} from elsewhere, so it was not checked", help=help
    )


def _code(source: bytes) -> bytes:
    """Without strings and comments."""
    return re.sub(rb'"(?:\\.|[^"\\\n])*"|//[^\r\n]*|/\*.*?\*/', b"", source, flags=re.DOTALL)
