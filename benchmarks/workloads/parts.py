"""What the workloads share. Each prints one line for each of its parts: the name, a space, and the result."""

import sys
import zlib


def checksum(data):
    return f"{zlib.crc32(data):08x}"


def print_results(parts):
    """`parts` maps names to functions. The command line may name some of them."""
    chosen = sys.argv[1:] or list(parts)
    if unknown := [name for name in chosen if name not in parts]:
        sys.exit(f"there is no part `{unknown[0]}`; there are: {', '.join(parts)}")
    for name in chosen:
        try:
            result = parts[name]()
        except Exception as error:  # the other parts are still worth comparing
            print(f"{name}: {error}", file=sys.stderr)
            result = f"failed with {type(error).__name__}"
        print(name, result, flush=True)
