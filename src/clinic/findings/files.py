"""Changes a user's file in one step, so that nothing is lost if Clinic is stopped or the disk is full."""

import os
import shutil
import tempfile
from pathlib import Path


def replace(path: Path, content: bytes) -> None:
    """Raises `OSError`."""
    path = path.resolve()  # a link stays a link
    if not path.exists():
        path.write_bytes(content)
        return
    if not os.access(path, os.W_OK):
        raise PermissionError(13, "Permission denied")
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(descriptor)
        shutil.copymode(path, temporary)
        os.replace(temporary, path)
    except BaseException:
        os.unlink(temporary)
        raise
