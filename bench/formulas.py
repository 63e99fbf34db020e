"""Checks a result against the operation's definition, in float64, at a sample of its outputs.

The formulas use only what NumPy and PyTorch spell alike, so they run where the data is. Their
arrays have three axes: the sampled outputs, and the rows and columns of each output's terms.
"""

import math

import numpy as np

from bench.case import TAPS, Case
from bench.data import wave_shifts
from bench.machine import Array, Machine

MOST_TERMS = 4_000_000
MOST_OUTPUTS = 40_000
QUICK_SHARE = 0.1  # Of both, in a quick check.
POSITION_ERROR = 1e-4  # Pixels.
SCORE_ERROR = 1e-4
SHIFT_ERRORS = {"none": 0.6, "quadratic": 0.15, "gradient": 0.02, "deform": 0.02}  # Pixels.


class WrongResult(Exception):
    pass


class Sample:
    """The expected values of the first outputs, the last ones and random ones in between."""

    def __init__(self, machine: Machine, case: Case, arrays: list[Array], is_quick: bool) -> None:
        case = case.planar
        self._machine, self._xp, self._case, self._arrays = machine, machine.xp, case, arrays
        self._positions = np.unravel_index(_choose_outputs(case, is_quick), case.result.shape or 1)
        self._index = tuple(
            self._xp.asarray(axis.reshape(-1, 1, 1).copy(), device=machine.device)
            for axis in self._positions
        )
        self._batch, self._item = self._index[: len(case.batch)], self._index[len(case.batch) :]
        expected, bound = getattr(self, f"_{case.family}")()
        if case.is_narrow and "int" in case.result.dtype:
            limits = np.iinfo(case.result.dtype)
            expected, bound = expected.clip(limits.min, limits.max), bound + 0.5
        elif case.is_narrow:
            half = np.finfo(np.float16)
            bound = bound + abs(expected) * float(half.eps) / 2 + float(half.smallest_subnormal)
        self._expected, self._bound = expected.reshape(-1), bound.reshape(-1)

    def weighed(self, weights: Array) -> tuple[Array, Array]:
        """These weights of the result, zero but for the sample, and their sum of it."""
        counts = self._xp.zeros_like(weights)
        counts.index_put_(self._index, counts.new_ones(()), accumulate=True)
        return weights * counts, (self._values(weights) * self._expected).sum()

    def check(self, result: Array) -> None:
        """Raises WrongResult unless every sampled output is within tilewise's stated bound."""
        values = self._values(result)
        wrong = ~(abs(values - self._expected) <= self._bound)
        if wrong.any():
            first = wrong.tolist().index(True)
            raise WrongResult(
                f"{int(wrong.sum())} of {len(wrong)} sampled outputs are wrong; the first, at "
                f"{[int(axis[first]) for axis in self._positions]}, is {float(values[first]):.9g}"
                f" for {float(self._expected[first]):.9g} ± {float(self._bound[first]):.2g}"
            )

    def relative_error(self, result: Array) -> float:
        """‖result - expected‖ / ‖expected‖, for peers, which promise no bound."""
        squared_error = ((self._values(result) - self._expected) ** 2).sum()
        return math.sqrt(float(squared_error / (self._expected**2).sum()))

    def _values(self, result: Array) -> Array:
        if tuple(result.shape) != self._case.result.shape:
            raise WrongResult(f"the shape is {tuple(result.shape)}, not {self._case.result.shape}")
        return self._machine.gather(result if result.shape else result[None], self._index).reshape(
            -1
        )

    def _read(self, operand: int, *index: Array) -> Array:
        array = self._arrays[operand]
        shape = (*self._case.batch, *array.shape[-len(index) :])
        return self._machine.gather(self._xp.broadcast_to(array, shape), (*self._batch, *index))

    def _read_extended(self, y: Array, x: Array) -> Array:
        rows, cols = self._case.image
        pixels = self._read(0, self._fold(y, rows), self._fold(x, cols))
        if self._case.boundary != "constant":
            return pixels
        inside = (y >= 0) & (y < rows) & (x >= 0) & (x < cols)
        return self._xp.where(inside, pixels, self._case.options.get("fill", 0))

    def _fold(self, index: Array, side: int) -> Array:
        match self._case.boundary:
            case "wrap":
                return index % side
            case "reflect":
                return self._xp.minimum(index % (2 * side), (-1 - index) % (2 * side))
            case "mirror" if side > 1:
                return self._xp.minimum(index % (2 * side - 2), -index % (2 * side - 2))
        return index.clip(0, side - 1)

    def _taps(self, rows: int, cols: int) -> tuple[Array, Array]:
        i, j = (self._xp.arange(count, device=self._machine.device) for count in (rows, cols))
        return i.reshape(1, -1, 1), j.reshape(1, 1, -1)

    def _windows(self) -> Array:
        (y, x), (i, j) = self._item, self._taps(*self._case.window)
        (top, _), (left, _) = self._case.padding
        return self._read_extended(y + i - top, x + j - left)

    def _sum(self, terms: Array) -> tuple[Array, Array]:
        dtype = self._case.widened.result.dtype
        round_off = 0 if "int" in dtype else float(np.finfo(dtype).eps) / 2
        factor = (min(self._case.terms, 256) + 8) * round_off
        return _total(terms), factor * _total(abs(terms))

    def _convolve(self) -> tuple[Array, Array]:
        rows, cols = self._case.window
        i, j = self._taps(rows, cols)
        if self._case.operation == "convolve":
            i, j = rows - 1 - i, cols - 1 - j
        return self._sum(self._windows() * self._read(1, i, j))

    def _gaussian(self) -> tuple[Array, Array]:
        weights = self._xp.asarray(self._case.bell, device=self._machine.device)
        return self._sum(self._windows() * weights[:, None] * weights)

    def _box(self) -> tuple[Array, Array]:
        divisor = self._case.terms if self._case.operation == "box_mean" else 1
        return self._sum(self._windows() / divisor)

    def _weighted_sum(self) -> tuple[Array, Array]:
        _, k = self._taps(1, self._case.terms)
        matrices = self._case.operands[0].shape[-3]
        return self._sum(self._read(0, k % matrices, *self._item) * self._read(1, k))

    def _dot(self) -> tuple[Array, Array]:
        taps = self._taps(*self._case.image)
        return self._sum(self._read(0, *taps) * self._read(1, *taps))

    def _match(self) -> tuple[Array, Array]:
        r, t = self._windows(), self._read(1, *self._taps(*self._case.window))
        match self._case.metric:
            case "product":
                return self._sum(r * t)
            case "ssd":
                return self._sum((r - t) ** 2)
            case "sad":
                return self._sum(abs(r - t))
        r, t = r - _total(r) / self._case.terms, t - _total(t) / self._case.terms
        if self._case.metric == "zssd":
            return _total((r - t) ** 2), SCORE_ERROR * (_total(r**2) + _total(t**2))
        scores = _total(r * t) / (_total(r**2) * _total(t**2)) ** 0.5
        return scores, self._xp.full_like(scores, SCORE_ERROR)

    def _locate(self) -> tuple[Array, Array]:
        moved, fixed = map(wave_shifts, self._case.operands)
        shifts = np.broadcast_to(moved - fixed, (*self._case.batch, 2))
        at_outputs = shifts[(*self._positions[: len(self._case.batch)], self._positions[-1])]
        expected = self._xp.asarray(at_outputs, device=self._machine.device)
        bound = SHIFT_ERRORS[self._case.refine]
        return expected, self._xp.full_like(expected, bound)

    _track = _locate

    def _align(self) -> tuple[Array, Array]:
        shifts, bound = self._locate()
        return -shifts, bound

    def _resize(self) -> tuple[Array, Array]:
        tables = (
            self._xp.asarray(table, device=self._machine.device)[outputs[:, 0, 0]]
            for axis, outputs in enumerate(self._item)
            for table in _resize_taps(self._case, axis)
        )
        rows, down, cols, across = tables
        pixels = self._read(0, rows[:, :, None], cols[:, None, :])
        return self._sum(pixels * down[:, :, None] * across[:, None, :])

    def _affine_grid(self) -> tuple[Array, Array]:
        (y, x, row), (_, column) = self._item, self._taps(1, 3)
        point = x * (column == 0) + y * (column == 1) + (column == 2)
        return self._sum(self._read(0, row, column) * point)

    def _remap(self) -> tuple[Array, Array]:
        point = self._read(1, *self._item, self._taps(1, 2)[1])
        return self._interpolate(point[..., :1], point[..., 1:])

    def _warp_affine(self) -> tuple[Array, Array]:
        y, x = self._item
        matrix = self._read(1, *self._taps(2, 3))
        a, b, c, d, e, f = (matrix[:, i, j, None, None] for i in range(2) for j in range(3))
        if self._case.options.get("inverse"):
            return self._interpolate(a * x + b * y + c, d * x + e * y + f)
        x, y, determinant = x - c, y - f, a * e - b * d
        return self._interpolate((e * x - b * y) / determinant, (a * y - d * x) / determinant)

    def _warp_perspective(self) -> tuple[Array, Array]:
        (y, x), matrix = self._item, self._read(1, *self._taps(3, 3))
        back = matrix if self._case.options.get("inverse") else self._xp.linalg.inv(matrix)
        point = back[..., :1] * x + back[..., 1:2] * y + back[..., 2:]
        return self._interpolate(point[:, :1] / point[:, 2:], point[:, 1:2] / point[:, 2:])

    def _interpolate(self, x: Array, y: Array) -> tuple[Array, Array]:
        xp, taps = self._xp, TAPS[self._case.interpolation]
        i, j = self._taps(taps, taps)
        rows, cols = _floor(y + 1 - taps / 2) + i, _floor(x + 1 - taps / 2) + j
        pixels = self._read_extended(rows, cols)
        # Not by `abs`, to which autograd gives no slope at a whole position.
        down, across = (
            (y - rows) * (1 - 2 * (i >= taps / 2)),
            (x - cols) * (1 - 2 * (j >= taps / 2)),
        )
        if taps == 1:  # Halfway between two pixels, either is right.
            is_tie = xp.maximum(abs(down), abs(across)) > 0.5 - POSITION_ERROR
            return pixels, xp.where(is_tie, math.inf, xp.zeros_like(pixels))
        values, bound = self._sum(pixels * _weight(taps, down) * _weight(taps, across))
        # Along each of two axes, the interpolant's slope is at most 3 times the largest pixel.
        return values, bound + 6 * POSITION_ERROR * abs(pixels).max()


def _floor(values: Array) -> Array:
    return (
        (values // 1).astype(np.int64) if isinstance(values, np.ndarray) else values.floor().long()
    )


def _weight(taps: int, distance: Array) -> Array:
    """Of the linear and the cubic kernel, within their reach."""
    if taps == 2:
        return 1 - distance
    near = 1.5 * distance**3 - 2.5 * distance**2 + 1
    far = -0.5 * distance**3 + 2.5 * distance**2 - 4 * distance + 2
    return near * (distance < 1) + far * (distance >= 1)


def _resize_taps(case: Case, axis: int) -> tuple[Array, Array]:
    """For each output along an axis, the pixels that it may read and their weights."""
    side, count, taps = case.image[axis], case.result_item[axis], case.resize_taps[axis]
    scale, centres = side / count, (np.arange(count)[:, None] + 0.5) * side / count
    pixels = _floor(centres + 0.5 - taps / 2) + np.arange(taps)
    if case.interpolation == "nearest":
        weights = pixels == _floor(centres)
    elif case.interpolation == "area":
        ends = np.minimum(pixels + 1, centres + scale / 2)
        weights = (ends - np.maximum(pixels, centres - scale / 2)).clip(0)
    else:
        width = TAPS[case.interpolation]
        stretch = max(scale, 1) if case.options.get("antialias", True) else 1
        weights = _weight(width, (abs(pixels + 0.5 - centres) / stretch).clip(0, width / 2))
    weights = weights * ((pixels >= 0) & (pixels < side))
    return pixels.clip(0, side - 1), weights / weights.sum(1, keepdims=True)


def _total(terms: Array) -> Array:
    # NumPy sums pairwise only along contiguous memory, and a plain sum of millions of float64
    # terms would be less accurate than the result that it checks.
    return terms.reshape(len(terms), -1).sum(-1).reshape(-1, 1, 1)


def _choose_outputs(case: Case, is_quick: bool) -> Array:
    outputs = math.prod(case.result.shape)
    most = min(MOST_OUTPUTS, MOST_TERMS // case.terms) * (QUICK_SHARE if is_quick else 1)
    quarter = max(2, int(most) // 4)
    if outputs <= 4 * quarter:
        return np.arange(outputs)
    between = np.random.default_rng(0).integers(quarter, outputs - quarter, size=2 * quarter)
    return np.concatenate([np.arange(quarter), between, np.arange(outputs - quarter, outputs)])
