"""Which results go where. Files appear whole or not at all, and replace nothing by surprise."""

import contextlib
import dataclasses
import os
import re
import shutil
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path

from tilewise._command import formats
from tilewise._command.failure import Failure, concerning
from tilewise._command.formats import text
from tilewise._command.job import Job
from tilewise._command.part import Part, Write
from tilewise._command.plot import write_plot
from tilewise._command.source import Key, Source
from tilewise._types import Array

_Writer = AbstractContextManager[Write]
_ELSEWHERE = "write to another file"


def show(words: str) -> None:
    with concerning("standard output", "write"):
        sys.stdout.write(words)
        sys.stdout.flush()


@contextlib.contextmanager
def open_outputs(job: Job) -> Iterator[tuple[list[Write], bool]]:
    """Writers that take a piece of all the job's parts, and whether one of them prints."""
    given = job.given
    measured = [part for part in job.parts if part.name != "aligned"]
    if job.main.role == "matrices":  # They stand alone, so that another operation can take them.
        measured = [job.main]
    asked = [(vars(given).get(p.name), [p]) for p in job.parts if p is not job.main]
    asked.append((given.output, measured))
    drafts: dict[Path, Path] = {}
    with ExitStack() as folders:
        with ExitStack() as files:
            writers = []

            def add(path: str, parts: list[Part], start: Callable[[str], _Writer]) -> None:
                with concerning(path, "write"):
                    place = _place(path, job)
                    if place in drafts:
                        raise Failure("it is named for two outputs")
                    drafts[place] = _hidden_folder(place.parent, folders) / "draft"
                    writer = start(str(drafts[place]))
                indices = [job.parts.index(part) for part in parts]
                writers.append(files.enter_context(_named(path, writer, indices)))

            for argument, parts in asked:
                if argument is not None:
                    add(*_plan(argument, parts, job))
            if given.plot:
                add(given.plot, job.parts, lambda draft: write_plot(draft, job))
            if not drafts:
                write = (
                    text.table(show, measured) if job.main.columns else text.rows(show, job.main)
                )
                writers.append(lambda key, arrays: write(key, arrays[: len(measured)]))
            yield writers, not drafts
        for step in (_settle, _put_in_place):
            for place, draft in drafts.items():
                with concerning(str(place), "write"):
                    step(draft, place)


def _plan(
    argument: str, parts: list[Part], job: Job
) -> tuple[str, list[Part], Callable[[str], _Writer]]:
    found = re.fullmatch(r"(.*\.(?:mat|h5|hdf5|zarr)):([^:]*)", argument, re.I)
    path, variable = found.groups() if found else (argument, "")
    if len(parts) > 1 and (variable or not formats.holds_several(path)):
        parts = [job.main]
    named = [dataclasses.replace(parts[0], name=variable.strip("/"))] if variable else parts

    def start(draft: str) -> _Writer:
        # Whoever names a variable, or writes to the file that they read, means to keep the rest.
        if os.path.exists(path) and (variable or _readers(path, job)):
            for name in formats.variables(path):
                if name not in (part.name for part in named):
                    raise Failure(f"writing it would lose its variable '{name}'; {_ELSEWHERE}")
        return formats.writer(path, draft, named, job.given.mat_7_3)

    return path, parts, start


def _hidden_folder(parent: Path, cleanup: ExitStack) -> Path:
    """Its removal is arranged first, as a signal may come at any moment."""
    folder = parent / f".tilewise-{os.urandom(8).hex()}"
    cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
    folder.mkdir(0o700)
    return folder


def _readers(path: str, job: Job) -> list[Source]:
    """Of that file, or of an array in that Zarr store."""

    def is_there(file: str) -> bool:
        return os.path.samefile(path, file) or Path(path).resolve() in Path(file).resolve().parents

    return [source for source in job.sources if any(map(is_there, source.files))]


def _place(path: str, job: Job) -> Path:
    """Where links lead, if what is there may be replaced."""
    with contextlib.suppress(FileNotFoundError):
        mode = os.stat(path).st_mode
        is_store = formats.extension(path) == ".zarr" and formats.is_zarr(path)
        if not stat.S_ISREG(mode) and not is_store:
            raise Failure("it exists, and is not an ordinary file")
        if not os.access(path, os.W_OK):  # Renaming would not ask.
            raise Failure("cannot write it: Permission denied")
        readers = _readers(path, job)
        if readers and not any(source.is_whole for source in readers):
            raise Failure(f"only a part was read, so writing it would lose the rest; {_ELSEWHERE}")
    return Path(os.path.realpath(path))


@contextlib.contextmanager
def _named(path: str, writer: _Writer, indices: list[int]) -> Iterator[Write]:
    """Put the file's name before the writer's own errors, and before no others."""

    def write_own(key: Key, arrays: list[Array]) -> None:
        with concerning(path, "write"):
            write(key, [arrays[index] for index in indices])

    with concerning(path, "write"):
        write = writer.__enter__()
    try:
        yield write_own
    except BaseException as error:
        with contextlib.suppress(Exception):  # Closing may well fail for the same reason.
            writer.__exit__(type(error), error, error.__traceback__)
        raise
    with concerning(path, "write"):
        writer.__exit__(None, None, None)


def _settle(draft: Path, place: Path) -> None:
    """Bring it to the disk, with the permissions of what it replaces."""
    for each in [draft, *draft.rglob("*")]:
        descriptor = os.open(each, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    if not place.exists():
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
