"""Runs a job a chunk at a time, so that memory does not grow with the batch."""

import contextlib
import itertools
import math
import sys
from collections.abc import Callable, Generator, Iterator

import numpy as np

from tilewise._command.failure import concerning
from tilewise._command.job import Job
from tilewise._command.operands import Operand
from tilewise._command.source import Key, Shape, shape_of
from tilewise._runs import CHUNK_BYTES, even_runs, from_sums, sums_of_run
from tilewise._types import Array


def chunks_of(job: Job, shows_progress: bool) -> Generator[tuple[Key, list[Array]], None, None]:
    """Each chunk's place in the batch and its results, in row order."""
    batch: Shape = np.broadcast_shapes(*(each.batch for each in job.operands.values()))
    along = list(map(even_runs, batch, _chunk_extents(job, batch)))
    runs = _runs_of_k(job)
    held: dict[str, Key] = {}  # Masks and references serve many chunks.
    pieces: dict[str, Array] = {}
    with _progress(math.prod(map(len, along)) * len(runs), shows_progress) as advance:
        for key in itertools.product(*along):
            if len(runs) > 1:
                yield key, [_sum_in_runs(job, key, runs, advance)]
                continue
            for name, operand in job.operands.items():
                if held.get(name) != (own := _own(operand.batch, key)):
                    pieces[name] = None  # Frees its memory for the next.
                    held[name], pieces[name] = own, operand.source[own]
            results = job.compute(pieces)
            yield key, results
            results.clear()
            advance()


def _own(batch: Shape, key: Key) -> Key:
    """An operand's share of a chunk."""
    shared = zip(batch, key[len(key) - len(batch) :], strict=True)
    return tuple(slice(0, 1) if extent == 1 else each for extent, each in shared)


def _chunk_extents(job: Job, batch: Shape) -> list[int]:
    """One index of the first axes, a range of the next and all of the rest: consecutive items."""

    def size() -> int:
        key = tuple(slice(0, extent) for extent in extents)
        arrays = [
            (shape_of(_own(o.batch, key)) + o.item, o.source.dtype) for o in job.operands.values()
        ]
        arrays += [
            ((*extents, *p.shape[len(batch) :]), np.dtype(p.dtype))
            for p in job.parts
            if p.has_batch
        ]
        return sum(math.prod(shape) * dtype.itemsize for shape, dtype in arrays)

    extents = list(batch)
    for axis in range(len(batch)):
        if size() > CHUNK_BYTES and 0 not in batch:
            extents[axis] = 1
            extents[axis] = max(CHUNK_BYTES // size(), 1)
    return extents


def _runs_of_k(job: Job) -> list[slice]:
    """The pieces in which to take the frames that make one result."""
    if job.given.operation not in ("weighted_sum", "stack"):
        return [slice(None)]
    first, *_ = operands = job.operands.values()
    size = sum(math.prod(o.item[1:]) * o.source.dtype.itemsize for o in operands)
    if job.given.operation == "stack":  # Its samples, and which of them are missing.
        size += math.prod(first.item[1:]) * (np.dtype(job.main.dtype).itemsize + 2)
    return even_runs(first.item[0], CHUNK_BYTES // size)


def _sum_in_runs(job: Job, key: Key, runs: list[slice], advance: Callable[[], object]) -> Array:
    def piece(operand: Operand, run: slice) -> Array:
        with_k = operand.batch + operand.item[:1]
        if len(operand.item) == 2:  # One matrix for all frames.
            return operand.source[()]
        return operand.source[_own(with_k, (*key, run))]

    # Wider than the result, so that its accuracy does not depend on the number of runs.
    total: Array = np.zeros(1, np.longdouble if job.main.dtype == "float64" else np.float64)
    for run in runs:
        given = vars(job.given) | {name: piece(o, run) for name, o in job.operands.items()}
        sums = sums_of_run(job.given.operation, given)
        total = np.add(total, sums, out=total if total.ndim > 1 else None)
        del given, sums
        advance()
    return from_sums(total, job.main.dtype)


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
