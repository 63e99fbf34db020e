"""From an argument to its array: a matrix, a file or a series of frames, and a part of those."""

import glob
import os
import re
import stat
from pathlib import Path

from tilewise._command import formats
from tilewise._command.failure import Failure, concerning
from tilewise._command.source import Key, Source, of_array, of_pages
from tilewise._command.written import looks_written, parse_matrix
from tilewise._types import Array

_FRAMES = (".bmp", ".fit", ".fits", ".jpeg", ".jpg", ".mrc", ".npy", ".png", ".tif", ".tiff")


def open_source(argument: str) -> Source:
    ends = [len(argument), *(i for i in reversed(range(len(argument))) if argument[i] == ":")]
    path = next((argument[:end] for end in ends if os.path.exists(argument[:end])), None)
    # A stray file called "1" does not get in the way of the number.
    if looks_written(argument) and (path is None or not argument.strip("0123456789.-")):
        with concerning(f'the matrix "{argument[:40]}{"..." * (len(argument) > 40)}"'):
            return of_array(parse_matrix(argument))
    if path is None:
        pattern = re.match(r".*([*?]|%\d*d)[^:]*", argument)
        path = pattern[0] if pattern else argument
    selectors = argument[len(path) :].split(":")[1:]
    variable = selectors.pop(0) if selectors and re.search(r"[^\d-]", selectors[0]) else ""
    with concerning(path):
        frames = _frames(path)
    source = _series(frames, variable) if frames else _file(path, variable)
    with concerning(path):
        source = _selected(source, selectors) if selectors else source
    source[(slice(-1, None),) * len(source.shape)]  # A recording that broke off fails at its end.
    return source


def _file(path: str, variable: str) -> Source:
    with concerning(path):
        mode = os.stat(path).st_mode
        if not stat.S_ISREG(mode) and not stat.S_ISDIR(mode):
            raise Failure("it is a pipe or a device, not a file")
        source = formats.read(path, variable)

    def read(key: Key) -> Array:
        with concerning(path):
            return source.read(key)

    return source.but(read=read, files=(path,))


def _frames(path: str) -> list[str]:
    """Those of a folder or a pattern, in natural order. A plain file has none."""
    if os.path.isdir(path) and not formats.is_zarr(path):
        names = glob.glob(os.path.join(glob.escape(path), "*"))
        names = [name for name in names if formats.extension(name) in _FRAMES]
        kinds = sorted({*map(formats.extension, names)})
        if not kinds:
            raise Failure(f"it is a folder without frames ({', '.join(_FRAMES)})")
        if len(kinds) > 1:
            raise Failure(f'it has {" and ".join(kinds)} files; pick "{Path(path)}/*{kinds[0]}"')
    elif not os.path.exists(path) and re.search(r"[*?]|%\d*d", path):
        names = glob.glob(re.sub(r"%\d*d", "[0-9]*", path))
        if "*" not in path and "?" not in path:
            exact = r"\d+".join(map(re.escape, re.split(r"%\d*d", path)))
            names = [name for name in names if re.fullmatch(exact, name)]
        if not names:
            raise Failure("no file matches it")
    else:
        return []
    return sorted(names, key=lambda name: (re.sub(r"\d+", lambda n: n[0].zfill(30), name), name))


def _series(paths: list[str], variable: str) -> Source:
    first = _file(paths[0], variable)

    def read_frame(number: int) -> Array:
        frame = _file(paths[number], variable) if number else first
        if (frame.shape, frame.dtype.name) != (first.shape, first.dtype.name):
            raise Failure(
                f"the frames differ in size or type: {paths[0]} is {first.shape} "
                f"{first.dtype.name} and {paths[number]} is {frame.shape} {frame.dtype.name}"
            )
        return frame[()]

    series = of_pages((len(paths),), first.shape, first.dtype, read_frame)
    axes = first.labels.axes
    axes = ("Q" if "T" in axes else "T") + axes if len(axes) == len(first.shape) - 2 else ""
    whole = first.but(shape=series.shape, read=series.read, files=tuple(paths))
    return whole.relabelled(axes=axes)


def _selected(source: Source, selectors: list[str]) -> Source:
    """Numbers pick along one axis after another, if there are that many. Else they are a range."""
    if len(source.shape) < 3:
        raise Failure(f"it has shape {source.shape}, so no pages to pick")
    if len(selectors) > 1 and ("" in selectors or len(selectors) > len(source.shape) - 2):
        count = source.shape[0]
        found = re.fullmatch(r"(\d*):(\d*)(?::([1-9]\d*)?:?)?", ":".join(selectors))
        bounds = [int(each) if each else None for each in found.groups()] if found else [0, 0]
        if not (chosen := range(count)[slice(*bounds)]):
            raise Failure(f"':{':'.join(selectors)}' is no range :START:STOP:STEP of {count} pages")
        return source.pages(chosen)
    for text in selectors:
        last = source.shape[0] - 1
        if not text.isdecimal() or int(text) > last:
            raise Failure(f"':{text}' is not one of its pages, which count from 0 to {last}")
        page = source.pages(range(int(text), int(text) + 1))
        source = page.arranged(range(1, len(source.shape)))
    return source
