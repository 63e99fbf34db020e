"""Results as text. Numbers have the fewest digits that read back as the same value."""

import contextlib
import math
import re
from collections.abc import Callable, Iterator

import numpy as np

from tilewise import Status
from tilewise._command.failure import Failure
from tilewise._command.part import Part, Write
from tilewise._command.source import Key
from tilewise._types import Array

_AT_ONCE = 1 << 16  # Numbers. As text they take far more memory.


def _lines(cells: Array, separator: str) -> str:
    text = "".join(separator.join(row) + "\n" for row in cells.tolist())
    if "e+" in text or "e-" in text:  # NumPy gives float32 an exponent far sooner than float64.
        text = re.sub(r"[\d.]+e[+-]\d+", lambda number: repr(float(number[0])), text)
    return re.sub(r"\.0\b", "", text).replace("nan", "NaN")  # As R and MATLAB spell it.


def rows(put: Callable[[str], object], part: Part) -> Write:
    """A line for each row, and an empty one between images."""
    width = part.item[-1] if part.item else 1
    height = part.item[-2] if len(part.item) > 1 else math.inf
    done = 0

    def write(key: Key, arrays: list[Array]) -> None:
        nonlocal done
        lines = arrays[0].reshape(-1, max(width, 1))
        while len(lines):
            count = int(min(len(lines), height - done % height, _AT_ONCE // width + 1))
            gap = "\n" if done and done % height == 0 else ""
            put(gap + _lines(lines[:count].astype(str), " "))
            lines, done = lines[count:], done + count

    return write


def table(put: Callable[[str], object], parts: list[Part]) -> Write:
    """A line for each measurement, after the index of its image. It ends with their status."""
    names = [part.name for part in parts]
    parts = parts[: names.index("status") + 1] if "status" in names else parts
    last = parts[-1]
    per_item = math.prod(last.item) // len(last.columns)
    indices = ["image"] if len(last.batch) == 1 else [f"image_{i}" for i in range(len(last.batch))]
    header = ",".join([*indices, *(column for part in parts for column in part.columns)]) + "\n"
    statuses = np.array([each.name for each in Status])
    done = 0

    def write(key: Key, arrays: list[Array]) -> None:
        nonlocal done, header
        arrays = arrays[: len(parts)]
        put(header)
        header = ""
        count = arrays[-1].size // len(last.columns)
        for start in range(0, count, _AT_ONCE // 8):
            lines = np.arange(start, min(start + _AT_ONCE // 8, count))
            images = np.unravel_index((done + lines) // per_item, last.batch) if indices else ()
            columns = [each[:, None].astype(str) for each in images]
            for part, array in zip(parts, arrays, strict=True):
                values = array.reshape(-1, len(part.columns)).take(lines, 0, mode="wrap")
                columns.append(statuses[values] if part.name == "status" else values.astype(str))
            put(_lines(np.hstack(columns), ","))
        done += count

    return write


@contextlib.contextmanager
def write_csv(path: str, parts: list[Part]) -> Iterator[Write]:
    if not parts[0].columns:
        raise Failure("CSV holds only what locate, track and align measure; use .npy, .mat or .tif")
    with open(path, "w") as file:
        yield table(file.write, parts)
