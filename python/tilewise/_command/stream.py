"""Runs a job a chunk at a time, so that memory does not grow with the batch."""

import contextlib
import itertools
import math
import sys
from collections.abc import Callable, Generator, Iterator

import numpy as np

from tilewise._command.failure import concerning
from tilewise._command.job import Job, Operand
from tilewise._command.source import CHUNK_BYTES, Key, Shape, shape_of
from tilewise._types import Array


def stream(job: Job, shows_progress: bool) -> Generator[tuple[Key, list[Array]], None, None]:
    """Each chunk's place in the batch and its results, in row order."""
    batch: Shape = np.broadcast_shapes(*(each.batch for each in job.operands.values()))
    extents = _chunk_extents(job, batch)
    along = [_slices(n, extent) for n, extent in zip(batch, extents, strict=True)]
    terms = _terms(job)
    steps = math.prod(map(len, along)) * max(len(terms), 1)
    held: dict[str, Key] = {}  # Masks and references serve many chunks.
    pieces: dict[str, Array] = {}
    with _progress(steps, shows_progress) as advance:
        for key in itertools.product(*along):
            if len(terms) > 1:
                yield key, [_sum_in_pieces(job, key, terms, advance)]
                continue
            for name, operand in job.operands.items():
                if held.get(name) != (own := _own(operand, key)):
                    pieces[name] = None  # Frees its memory for the next.
                    held[name], pieces[name] = own, operand.load(own)
            results = job.compute(pieces)
            yield key, results
            results.clear()
            advance()


def _slices(count: int, step: int) -> list[slice]:
    return [slice(i, min(i + step, count)) for i in range(0, max(count, 1), max(step, 1))]


def _own(operand: Operand, key: Key) -> Key:
    """The operand's share of a chunk."""
    shared = zip(operand.batch, key[len(key) - len(operand.batch) :], strict=True)
    return tuple(slice(0, 1) if extent == 1 else each for extent, each in shared)


def _chunk_extents(job: Job, batch: Shape) -> list[int]:
    """One index of the first axes, a range of the next and all of the rest: consecutive items."""

    def size() -> int:
        key = tuple(slice(0, extent) for extent in extents)
        arrays = [(shape_of(_own(o, key)) + o.item, o.source.dtype) for o in job.operands.values()]
        arrays += [((*extents, *p.item), np.dtype(p.dtype)) for p in job.parts if p.has_batch]
        return sum(math.prod(shape) * dtype.itemsize for shape, dtype in arrays)

    extents = list(batch)
    for axis in range(len(batch)):
        if size() > CHUNK_BYTES and 0 not in batch:
            extents[axis] = 1
            extents[axis] = max(CHUNK_BYTES // size(), 1)
    return extents


def _terms(job: Job) -> list[slice]:
    """The pieces of K in which to take a weighted sum."""
    if job.operation != "weighted_sum":
        return []
    count = job.operands["stack"].item[0]
    size = sum(math.prod(o.item[1:]) * o.source.dtype.itemsize for o in job.operands.values())
    return _slices(count, CHUNK_BYTES // size)


def _sum_in_pieces(job: Job, key: Key, terms: list[slice], advance: Callable[[], object]) -> Array:
    # Wider than the result, so that its accuracy does not depend on the number of pieces.
    wider = np.longdouble if job.main.dtype == "float64" else np.float64
    total: Array = np.zeros(shape_of(key) + job.main.item, wider)
    for some in terms:
        pieces = {name: o.source[(*_own(o, key), some)] for name, o in job.operands.items()}
        total += job.compute(pieces, dtype="float64")[0]
        del pieces
        advance()
    return total.astype(job.main.dtype)


@contextlib.contextmanager
def _progress(steps: int, is_wanted: bool) -> Iterator[Callable[[], object]]:
    if steps < 2 or not is_wanted or not sys.stderr.isatty():
        yield lambda: None
        return
    with concerning("the progress bar"):
        from tqdm import tqdm
    look = {"bar_format": "[{bar:40}] {percentage:3.0f}% {remaining} left", "ascii": " #"}
    with tqdm(
        total=steps, leave=False, mininterval=0, miniters=1, ncols=79, nrows=2, **look
    ) as bar:
        yield bar.update
