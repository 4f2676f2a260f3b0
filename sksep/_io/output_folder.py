"""A folder that receives all the files of one run, or none of them."""

import hashlib
import json
import re
import shutil
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from .files import PathLike, write_text
from .outputs import check_outputs, claiming

RECORD_NAME, _RECORD_VERSION = ".sksep-outputs.json", 1
_LARGEST_RECORD = 1 << 26
_USUAL_NAMES = re.compile(r"(source\d+|noise)\.wav|report\.html|turns\.rttm")


@contextmanager
def output_folder(
    folder: PathLike,
    paths: Iterable[Path] = (),
    *,
    inputs: Iterable[PathLike] = (),
    overwrite: bool = False,
) -> Iterator[Outputs]:
    """Lock a folder, and put in it the files written to :meth:`Outputs.stage` if all goes well.

    Parameters
    ----------
    folder : path
        It is made if need be.
    paths : list of Path
        The outputs that are known already, as ``folder / name``, so that a clash is refused before
        the work. Others may be staged later, in subfolders too.
    inputs : list of paths
        Files that are never replaced or removed.
    overwrite : bool, default=False
        Replace files of the same names, and remove the other outputs of earlier runs. Those are
        known by the checksums in the folder's record, so a file that the user has changed stays.
    """
    folder = Path(folder)
    with claiming(folder, "outputs", folder) as staging:
        outputs = Outputs(folder, staging, [*map(Path, inputs)], overwrite)
        outputs.check(paths)
        yield outputs
        outputs.publish()


class Outputs:
    """The files of one run, hidden until all are whole."""

    def __init__(self, folder: Path, staging: Path, inputs: list[Path], overwrite: bool) -> None:
        self._folder, self._staging = folder, staging
        self._inputs, self._overwrite = inputs, overwrite
        self._staged: dict[str, bool] = {}

    @property
    def paths(self) -> list[Path]:
        """The final paths of the files staged so far."""
        return [self._folder / name for name in self._staged]

    def check(self, paths: Iterable[Path]) -> None:
        """Refuse outputs that would replace what they may not."""
        check_outputs(paths, self._inputs, self._overwrite)

    def stage(self, path: Path, *, lasting: bool = False) -> Path:
        """Give the file to write in place of ``path``. No later run removes a ``lasting`` one."""
        self.check([path])
        name = path.relative_to(self._folder).as_posix()
        self._staged[name] = lasting
        (self._staging / name).parent.mkdir(parents=True, exist_ok=True)
        return self._staging / name

    def spare(self, path: Path) -> Path | None:
        """If a staged file would replace the user's edits, stage a lasting copy and name that."""
        name = path.relative_to(self._folder).as_posix()
        harmless = self._record().get(name), _checksum(self._staging / name)
        if not path.is_file() or (checksum := _checksum(path)) in harmless:
            return None
        copies = (path.with_stem(f"{path.stem}.edited{n if n > 1 else ''}") for n in count(1))
        for copy in copies:
            if not copy.exists():
                shutil.copyfile(path, self.stage(copy, lasting=True))
                break
            if copy.is_file() and _checksum(copy) == checksum:
                break
        return copy

    def publish(self) -> None:
        """Give the staged files their names, and clear away an earlier run's."""
        self.check(self.paths)
        for path in self.paths:  # This fails, if it must, before anything is removed.
            path.parent.mkdir(parents=True, exist_ok=True)
        earlier = {
            name: checksum for name, checksum in self._record().items() if name not in self._staged
        }
        if self._overwrite:
            earlier = self._remove(earlier)
        written = {
            name: _checksum(self._staging / name)
            for name, lasting in self._staged.items()
            if not lasting
        }
        # The record goes first, so that a kill leaves no file that it does not list.
        record = {"version": _RECORD_VERSION, "sha256": earlier | written}
        write_text(self._folder / RECORD_NAME, json.dumps(record, indent=1) + "\n")
        for name in self._staged:
            (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(self._staging / name, self._folder / name)

    def _record(self) -> dict[str, str]:
        """Give the checksums of earlier outputs. A damaged record proves nothing, so lists none."""
        with suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
            with (self._folder / RECORD_NAME).open("rb") as file:
                record = json.loads(file.read(_LARGEST_RECORD))
            if record["version"] == _RECORD_VERSION:
                return dict(record["sha256"].items() if type(record["sha256"]) is dict else ())
        return {}

    def _remove(self, earlier: dict[str, str]) -> dict[str, str]:
        """Remove the earlier outputs that are as they were written, and give those still to go."""
        inputs = [path for path in self._inputs if path.exists()]
        usual = [path.name for path in self._folder.iterdir() if _USUAL_NAMES.fullmatch(path.name)]
        pending: dict[str, str] = {}
        home, unknown = self._folder.resolve(), []
        for name in sorted({*earlier, *usual} - self._staged.keys()):
            path = self._folder / name
            if path.is_symlink() or not (path.is_file() and home in path.resolve().parents):
                continue
            if any(map(path.samefile, inputs)):
                pending |= {name: earlier[name]} if name in earlier else {}
            elif name in earlier and _checksum(path) == earlier[name]:
                path.unlink()
                with suppress(OSError):
                    path.parent.rmdir()
            else:
                unknown.append(name)
        if unknown:
            warnings.warn(
                f"{self._folder} still holds {', '.join(unknown)}, not from this run: sksep "
                "removes only files that it recorded, and that are as it wrote them",
                stacklevel=6,
            )
        return pending


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
