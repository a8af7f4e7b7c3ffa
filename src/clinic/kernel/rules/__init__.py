"""The rules for kernels. Explanations of clang's diagnostics are tried in the order in which they are registered."""

# isort: off
from clinic.kernel.rules import spaces, vectors, names, blocks, compiler
from clinic.kernel.rules import atomics, barriers, casts, hazards, images, incomplete, language, printf, sharing

__all__ = [
    "atomics",
    "barriers",
    "blocks",
    "casts",
    "compiler",
    "hazards",
    "images",
    "incomplete",
    "language",
    "names",
    "printf",
    "sharing",
    "spaces",
    "vectors",
]
