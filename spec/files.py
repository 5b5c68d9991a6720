"""Writing a file so that it is never seen, or left, half written."""

import errno
import os
import stat
import tempfile
from contextlib import suppress


def write_atomically(path: str | os.PathLike[str], data: str | bytes, mode: int = 0o666) -> None:
    """Replace the file's contents, keeping its permissions and any symbolic link to it.

    A new file gets `mode`, less the umask.
    """
    payload = data.encode() if isinstance(data, str) else data
    try:
        existing = os.stat(path)
    except FileNotFoundError:
        existing = None
    if existing is not None and not stat.S_ISREG(existing.st_mode):
        with open(path, "wb") as stream:  # a device or a pipe must not be replaced
            stream.write(payload)
        return
    target = os.path.realpath(path)
    temporary = os.path.join(os.path.dirname(target), f".assay-{os.urandom(6).hex()}.tmp")
    try:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as stream:
            if existing is not None:
                os.chmod(temporary, stat.S_IMODE(existing.st_mode))
            stream.write(payload)
            if existing is not None:
                stream.flush()
                os.fsync(stream.fileno())  # the old contents go only once the new are safe
        os.replace(temporary, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        with suppress(OSError):
            os.unlink(temporary)


def check_writable(path: str | os.PathLike[str]) -> None:
    """Raise now the error that `write_atomically` would raise after a long run. It changes nothing."""
    try:
        if os.path.isdir(path):
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
        with suppress(FileNotFoundError):
            if not stat.S_ISREG(os.stat(path).st_mode):
                if os.access(path, os.W_OK):
                    return
                raise OSError(errno.EACCES, os.strerror(errno.EACCES))
        tempfile.NamedTemporaryFile(dir=os.path.dirname(os.path.realpath(path)), prefix=".assay-").close()
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
