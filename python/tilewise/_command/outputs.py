"""Which results go where. They replace nothing by surprise."""

import contextlib
import dataclasses
import os
import re
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path

from tilewise._command import formats
from tilewise._command.drafts import Drafts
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


def open_outputs(job: Job, drafts: Drafts, files: ExitStack) -> list[Write]:
    """Writers that take a piece of all the job's parts. With no file to write, one prints."""
    given = job.given
    measured = [part for part in job.parts if part.name != "aligned"]
    if job.main.role == "matrices":  # They stand alone, so that another operation can take them.
        measured = [job.main]
    asked = [(vars(given).get(p.name), [p]) for p in job.parts if p is not job.main]
    asked.append((given.output, measured))
    plans = [_plan(argument, parts, job) for argument, parts in asked if argument is not None]
    if given.plot:
        plans.append((given.plot, job.parts, lambda draft: write_plot(draft, job)))
    if not plans:
        write = text.table(show, measured) if job.main.columns else text.rows(show, job.main)
        return [lambda key, arrays: write(key, arrays[: len(measured)])]
    writers = []
    for path, parts, start in plans:
        with concerning(path, "write"):
            _check_replaceable(path, job)
            writer = start(drafts.add(path))
        writers.append(files.enter_context(_named(path, writer, [*map(job.parts.index, parts)])))
    return writers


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


def _readers(path: str, job: Job) -> list[Source]:
    """Of that file, or of an array in that Zarr store."""

    def is_there(file: str) -> bool:
        return os.path.samefile(path, file) or Path(path).resolve() in Path(file).resolve().parents

    return [source for source in job.sources if any(map(is_there, source.files))]


def _check_replaceable(path: str, job: Job) -> None:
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
