"""Writes files so that nothing is lost if Clinic is stopped or the disk is full. All functions raise `OSError`."""

import contextlib
import errno
import os
import shutil
import signal
import tempfile
from collections.abc import Iterator
from pathlib import Path


def reason(error: OSError) -> str:
    text = error.strerror or str(error)
    return text[:1].lower() + text[1:]


def identity(path: str | os.PathLike[str]) -> tuple[int, int] | str:
    """Equal for all names of one file, even if it does not exist yet."""
    try:
        status = os.stat(path)
    except OSError:
        return os.path.realpath(path)
    return status.st_dev, status.st_ino


@contextlib.contextmanager
def _temporary(folder: Path | None, content: bytes) -> Iterator[Path]:
    """A file that only the user can read. It is removed afterwards, unless it was renamed."""
    descriptor, name = tempfile.mkstemp(dir=folder, prefix=".clinic-")
    try:
        with os.fdopen(descriptor, "wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(descriptor)
        yield Path(name)
    finally:
        Path(name).unlink(missing_ok=True)


def write_private(path: Path, content: bytes) -> None:
    """Makes a new file that only the user can read, in one step. A link of that name is replaced, not followed."""
    with _temporary(path.parent, content) as temporary:
        temporary.replace(path)


def replace(path: Path, content: bytes) -> None:
    """Changes a file's content, and keeps its owner, mode, extended attributes and links. A new file is private."""
    path = Path(os.path.realpath(path))
    if not path.exists():
        write_private(path, content)
    elif not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    elif path.stat().st_nlink > 1 or not _renamed_over(path, content):
        _overwrite(path, content)


def _renamed_over(path: Path, content: bytes) -> bool:
    """False if no new file can stand in for it: the folder is read-only, or the file is another user's or mounted."""
    status = path.stat()
    try:
        with _temporary(path.parent, content) as temporary:
            os.chown(temporary, status.st_uid, status.st_gid)
            shutil.copystat(path, temporary)
            os.utime(temporary)
            temporary.replace(path)
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS, errno.EBUSY, errno.EINVAL):
            raise
        return False
    return True


def _overwrite(path: Path, content: bytes) -> None:
    """In place. A copy of the old content is kept until the new one is on the disk."""
    old, folder = path.read_bytes(), path.parent if os.access(path.parent, os.W_OK) else None
    with _signals_deferred(), _temporary(folder, old) as backup, path.open("r+b", buffering=0) as stream:
        try:
            _store(stream.fileno(), content)
        except (OSError, KeyboardInterrupt):  # another thread can still receive a Ctrl-C
            try:
                _store(stream.fileno(), old)
            except OSError as error:
                kept = backup.rename(backup.with_name(f"{path.name}{backup.name}"))
                raise OSError(error.errno, f"{error.strerror}; its old content is in `{kept}`") from error
            raise


def _store(descriptor: int, content: bytes) -> None:
    """The file is never emptied first, so it keeps the blocks that its old content needs."""
    done = 0
    while done < len(content):
        done += os.pwrite(descriptor, content[done:], done)
    os.ftruncate(descriptor, len(content))
    os.fsync(descriptor)


@contextlib.contextmanager
def _signals_deferred() -> Iterator[None]:
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
