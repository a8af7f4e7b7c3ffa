"""Tells the recordings that this user made on this machine from all others.

Each record's frame has a tag: an HMAC of the tag before it and of the record's digest. So the tags of a file that ends
early are valid too. The key comes from a random secret in a private file, and from the machine's id, since several
machines may share a home folder. The secret is not in the cache, where it could be evicted.
"""

import hmac
import os
import socket
import stat
import tempfile
from contextlib import suppress
from pathlib import Path

from clinic.cache.store import make_private_folders
from clinic.errors import ClinicError
from clinic.recording.layout import TAG_BYTES
from clinic.recording.model import Recording

_SECRET_BYTES = 32
_MACHINE_ID_FILES = ("/etc/machine-id", "/var/lib/dbus/machine-id")


def state_folder() -> Path | None:
    """Returns the folder for what Clinic must not lose. It may not exist yet."""
    state, home = os.environ.get("XDG_STATE_HOME", ""), os.environ.get("HOME", "")
    if os.path.isabs(state):
        return Path(state, "clinic")
    return Path(home, ".local", "state", "clinic") if os.path.isabs(home) and os.path.isdir(home) else None


def _secret_files() -> list[Path]:
    """Lists the places for the secret. The last serves a user whose home folder is missing or read-only."""
    files = [folder / "recording-key"] if (folder := state_folder()) else []
    with suppress(OSError):
        files.append(Path(tempfile.gettempdir(), f"clinic-recording-key-{os.geteuid()}"))
    return files


def _read_secret(path: Path) -> bytes | None:
    """A secret that another user could have read or written counts as none."""
    with suppress(OSError), open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as stream:
        status = os.fstat(stream.fileno())
        is_private = status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IRWXG | stat.S_IRWXO)
        if is_private and stat.S_ISREG(status.st_mode) and status.st_size == _SECRET_BYTES:
            return stream.read()
    return None


def _create_secret(path: Path) -> None:
    """Of several runs that do this at once, the first wins, since a link replaces no file."""
    with suppress(OSError):
        make_private_folders(str(path.parent))
        with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".clinic-", buffering=0) as temporary:
            if temporary.write(os.urandom(_SECRET_BYTES)) == _SECRET_BYTES:
                os.fsync(temporary.fileno())
                os.link(temporary.name, path)


def _machine_id() -> bytes:
    for path in _MACHINE_ID_FILES:
        with suppress(OSError):
            if found := Path(path).read_bytes().strip():
                return found
    return os.fsencode(socket.gethostname())


def _key_from(secret: bytes) -> bytes:
    return hmac.digest(secret, _machine_id(), "sha256")


def signing_key() -> bytes:
    """Returns the key for a new recording. If no secret can be kept, it is one that no reader will have."""
    for path in _secret_files():
        if not os.path.lexists(path):
            _create_secret(path)
        if secret := _read_secret(path):
            return _key_from(secret)
    return os.urandom(_SECRET_BYTES)


def own_keys() -> list[bytes]:
    """Returns the keys that this user's recordings may have been made with. It creates no file."""
    return [_key_from(secret) for path in _secret_files() if (secret := _read_secret(path))]


def next_tag(key: bytes, previous: bytes, digest: bytes) -> bytes:
    return hmac.digest(key, previous + digest, "sha256")[:TAG_BYTES]


def require_trust(recording: Recording, trust: bool) -> None:
    """Raises `ClinicError` unless the recording's kernels may be built and run. `trust` is the user's `--trust`."""
    if not recording.is_own and not trust:
        raise ClinicError(
            f"`{recording.path}` was not recorded by you on this machine, or has changed since. Its kernels would run "
            "with your rights, as a program does; if you trust where it comes from, add `--trust`. "
            "`clinic inspect` lists it without running anything"
        )
