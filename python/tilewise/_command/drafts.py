"""Files that appear whole or not at all."""

import contextlib
import gc
import os
import shutil
import sys
from pathlib import Path

from tilewise._command.failure import Failure, concerning

_IS_WINDOWS = sys.platform == "win32"


class Drafts(contextlib.ExitStack):
    """Each is written in a hidden folder beside its place. Leaving removes those folders."""

    def __init__(self) -> None:
        super().__init__()
        self.places: dict[Path, Path] = {}

    def add(self, path: str) -> str:
        """Where to write what `path`, or the link there, is to hold."""
        place = Path(os.path.realpath(path))
        if place in self.places:
            raise Failure("it is named for two outputs")
        folder = place.parent / f".tilewise-{os.urandom(8).hex()}"
        self.callback(shutil.rmtree, folder, ignore_errors=True)  # A signal may come at any moment.
        folder.mkdir(0o777 if _IS_WINDOWS else 0o700)  # There, files keep their folder's rights.
        self.places[place] = folder / "draft"
        return str(self.places[place])

    def publish(self) -> None:
        if _IS_WINDOWS:  # It replaces no open file, and inputs close when they are collected.
            gc.collect()
        for step in (_flush, _take_permissions, _put_in_place):
            for place, draft in self.places.items():
                with concerning(str(place), "write"):
                    step(draft, place)


def _flush(draft: Path, _: Path) -> None:
    for each in filter(Path.is_file, [draft, *draft.rglob("*")]):
        with open(each, "r+b") as file:
            os.fsync(file)


def _take_permissions(draft: Path, place: Path) -> None:
    if sys.platform == "win32" or not place.exists():
        return
    old = place.stat()
    mode = old.st_mode & 0o777
    try:
        os.chown(draft, old.st_uid if os.geteuid() == 0 else -1, old.st_gid)
    except OSError:  # The old group's rights must not pass to another group.
        mode = mode & ~0o070 | (mode & 0o007) << 3
    with contextlib.suppress(PermissionError):  # On disks without permissions, such as FAT.
        draft.chmod(mode)


def _put_in_place(draft: Path, place: Path) -> None:
    if draft.is_dir() and place.exists():  # A rename replaces no folder.
        place.rename(draft.with_name("old"))
    draft.replace(place)
