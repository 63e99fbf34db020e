"""Operations on all frames of a stack, a run of frames at a time: for Dask and the command."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tilewise import _core
from tilewise._footprint import in_order
from tilewise._types import Array

# Of a run, or of any chunk. It is fixed, so that results do not depend on the machine.
CHUNK_BYTES = 64 << 20


def even_runs(count: int, most: int) -> list[slice]:
    """As few as can be, and at least one."""
    runs = max(-(-count // max(most, 1)), 1)
    return [slice(count * i // runs, count * (i + 1) // runs) for i in range(runs)]


def sums_of_run(operation: str, given: Mapping[str, Any]) -> Array:
    """What some frames add to `weighted_sum` or `stack`, given the call's arguments by name.

    A new last axis holds the sums, and for `stack` then their weights. They are float64, so that
    many runs cost no accuracy.
    """
    if operation == "weighted_sum":
        return _call(operation, given, dtype="float64")[..., None]
    dtype = "float64" if given["dtype"] == "float64" else None
    samples = _call("warp_affine", given, fill=np.nan, dtype=dtype)
    is_missing = np.isnan(samples)
    np.copyto(samples, 0, where=is_missing)
    count = samples.shape[-3 if given.get("channel_axis") is None else -4]
    weights = np.ones(1) if given["weights"] is None else given["weights"]
    weights = np.broadcast_to(weights, (*weights.shape[:-1], count))
    sums = [
        _call("weighted_sum", given, stack=each, weights=weights, dtype="float64", device=None)
        for each in (samples, ~is_missing)
    ]
    return np.moveaxis(np.stack(sums), 0, -1)


def from_sums(sums: Array, dtype: str) -> Array:
    """The result, from the total of `sums_of_run`. The library rounds it as it would its own."""
    with np.errstate(all="ignore"):
        values = sums[..., 0] / sums[..., 1] if sums.shape[-1] == 2 else sums[..., 0]
    stack = values.astype("float64", copy=False).reshape(1, 1, -1)
    return _call("weighted_sum", {}, stack=stack, weights=[1], dtype=dtype).reshape(values.shape)


def _call(operation: str, given: Mapping[str, Any], **changes: Any) -> Array:
    return _core.run(operation, in_order(operation, {**given, **changes}))


def align_run(
    align: Callable[[Array], Sequence[Array]], frames: Array, middle: Array, first: int, axis: int
) -> list[Array]:
    """The matrices and scores of the frames along `axis`, from `first` after the `middle` one on.

    The run is aligned as a movie of its own around that frame. So it has all that `align` does for
    a movie, and the runs agree with each other, since the frame's noise is the same in each.
    """
    count = frames.shape[axis]
    if 0 <= -first < count:
        shift = count // 2 + first
        movie, places = np.roll(frames, shift, axis), (np.arange(count) + shift) % count
    else:
        half = (count + 1) // 2
        before, after = np.split(frames, [half], axis)
        movie, places = np.concatenate([before, middle, after], axis), np.arange(count)
        places[half:] += 1
    matrices, scores = align(movie)
    return [matrices[..., places, :, :], scores[..., places]]
