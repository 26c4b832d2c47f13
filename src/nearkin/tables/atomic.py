"""Write a file whole or not at all."""

import ctypes
import errno
import os
import re
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import IO

PARTIAL_FILES = ".nearkin-*.partial"
_DESCRIPTORS = re.compile(r"/dev/fd|/proc/.+/fd")
_ACCESS_LIST = 4  # Windows' DACL_SECURITY_INFORMATION


@contextmanager
def whole_file(path: str | os.PathLike[str] | None) -> Iterator[IO[bytes]]:
    """Yield a file whose content reaches `path`, or standard output, only if all goes well."""
    if path is None or _is_stream(os.fspath(path)):
        with (
            nullcontext(sys.stdout.buffer) if path is None else open(path, "ab") as stream,
            tempfile.TemporaryFile() as spool,
        ):
            yield spool
            spool.seek(0)
            _pour(spool, stream)
        return
    target = Path(os.path.realpath(path))
    partial = target.with_name(PARTIAL_FILES.replace("*", secrets.token_hex(8)))
    try:
        _check_not_held(path)
        mode = 0o600 if target.exists() else 0o666
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            with suppress(FileNotFoundError):
                _copy_access(target, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, target)
    except OSError as error:
        if error.errno and error.filename in (None, str(partial)):
            error.filename = os.fspath(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


def _pour(spool: IO[bytes], stream: IO[bytes]) -> None:
    try:
        shutil.copyfileobj(spool, stream)
        stream.flush()
    except OSError as error:
        if sys.platform == "win32" and error.errno == errno.EINVAL:  # its word for a closed pipe
            with open(os.devnull, "wb") as nowhere:  # or the last flush would fail again
                os.dup2(nowhere.fileno(), stream.fileno())
            raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE)) from None
        raise


def _check_not_held(path: str | os.PathLike[str]) -> None:
    """Refuse a file that Windows will not let us replace, as one that is open in Excel."""
    if sys.platform == "win32" and os.path.isfile(path):
        try:
            os.rename(path, path)
        except PermissionError as error:
            error.strerror = "It is protected, open or mapped. Close it, or choose another name"
            raise


def _copy_access(old: Path, new: Path) -> None:
    """Give `new` the owner, group and permissions of `old`, and nobody more access than before."""
    wanted = old.stat()
    if sys.platform == "win32":  # where Python copies no access control list
        system, access = ctypes.windll.advapi32, ctypes.create_string_buffer(2**17)
        needed = ctypes.byref(ctypes.c_uint32())
        if system.GetFileSecurityW(str(old), _ACCESS_LIST, access, len(access), needed):
            system.SetFileSecurityW(str(new), _ACCESS_LIST, access)
        return
    for owner, group in ((-1, wanted.st_gid), (wanted.st_uid, -1)):
        with suppress(OSError):  # only a member may set the group, and only root the owner
            os.chown(new, owner, group)
    shutil.copystat(old, new)  # with any access control list; writing then renews the times
    if new.stat().st_gid != wanted.st_gid:  # our own group gets what everybody has
        new.chmod(wanted.st_mode & 0o707 | (wanted.st_mode & 0o7) << 3)


def _is_stream(path: str) -> bool:
    """Say whether this is a pipe, a device or an open descriptor, which no rename may replace."""
    if not os.path.isfile(path):
        return os.path.exists(path)
    while not _DESCRIPTORS.fullmatch(folder := os.path.realpath(os.path.dirname(path))):
        if not os.path.islink(path):
            return False
        path = os.path.join(folder, os.readlink(path))
    return True


def check_output(output: str, inputs: Iterable[str]) -> None:
    """Refuse, before any work, an output that is one of the `inputs` or has no folder to go in."""
    target = Path(os.path.realpath(output))
    if not (os.path.exists(output) or target.parent.is_dir()):  # NUL has no folder
        raise ValueError(f"{output} cannot be written: there is no folder {target.parent}.")
    if os.path.exists(output) and not os.access(output, os.W_OK):
        raise ValueError(f"{output} is read-only.")
    _check_not_held(output)
    for path in inputs:
        status = os.fstat(0) if path == "-" else os.stat(path)
        if target.is_file() and os.path.samestat(status, target.stat()):
            raise ValueError(f"{output} is also an input. Choose another name for the output.")
        if os.path.isdir(path) and target.is_relative_to(os.path.realpath(path)):
            raise ValueError(f"{output} is in the input folder {path}. Choose another place.")
