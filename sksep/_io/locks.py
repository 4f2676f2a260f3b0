"""Locks between processes. The system lets go of one when its holder dies, however it dies."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

if sys.platform == "win32":
    import msvcrt

    def _take(descriptor: int) -> None:
        try:
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        except PermissionError as error:
            raise BlockingIOError from error

else:
    import fcntl

    def _take(descriptor: int) -> None:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            # Some clusters' file systems have no locks, and must still be written to.
            if error.errno not in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP):
                raise


@contextmanager
def locked(path: Path, refusal: str = "") -> Iterator[None]:
    """Hold a lock file and remove it afterwards. If another has it, raise ``BlockingIOError``."""
    while True:
        with path.open("ab") as file:
            try:
                _take(file.fileno())
            except BlockingIOError:
                raise BlockingIOError(refusal) from None
            try:
                is_current = os.path.samestat(os.fstat(file.fileno()), path.stat())
            except FileNotFoundError:
                is_current = False
            if not is_current:  # Its last holder removed it after it was opened here.
                continue
            try:
                yield
            finally:
                if sys.platform == "win32":  # There, an open file cannot be removed.
                    file.close()
                with suppress(OSError):
                    path.unlink()
            return
