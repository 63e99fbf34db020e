"""Peers in NumPy, and through it in BLAS."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bench.case import Case
from bench.machine import Array, Run
from bench.peers.common import toeplitz_matrix


def _rows(case: Case, images: Array) -> Array:
    """Each image as a row of the result's type."""
    return images.astype(case.result.dtype, copy=False).reshape(*images.shape[:-2], -1)


def toeplitz(case: Case, images: Array, masks: Array) -> Run | None:
    matrix = toeplitz_matrix(case, masks)
    if matrix is None:
        return None
    shape = case.result.shape
    return lambda: (_rows(case, images).reshape(-1, len(matrix)) @ matrix).reshape(shape)


def sum_by_einsum(case: Case, stack: Array, weights: Array) -> Run:
    return lambda: np.einsum("...kyx,...k->...yx", stack, weights)


def sum_by_matmul(case: Case, stack: Array, weights: Array) -> Run:
    shape = case.result.shape
    if stack.ndim == 3:
        return lambda: (weights @ _rows(case, stack)).reshape(shape)
    return lambda: (weights[..., None, :] @ _rows(case, stack)).reshape(shape)


def dot_by_einsum(case: Case, a: Array, b: Array) -> Run:
    dtype = case.result.dtype
    return lambda: np.einsum("...yx,...yx->...", a, b, dtype=dtype)


def dot_by_matmul(case: Case, a: Array, b: Array) -> Run:
    if b.ndim == 2:
        return lambda: _rows(case, a) @ _rows(case, b)
    if (a.ndim, b.ndim) == (4, 3):
        return lambda: _rows(case, a)[:, 0] @ _rows(case, b).T
    if a.ndim == 4 and a.shape[1] == 1:
        return lambda: (_rows(case, b) @ _rows(case, a).mT)[..., 0]
    return lambda: np.vecdot(_rows(case, a), _rows(case, b))


def match_by_einsum(case: Case, regions: Array, templates: Array) -> Run | None:
    if case.metric != "product":
        return None
    dtype, window = case.result.dtype, case.window

    def run() -> Array:
        windows = sliding_window_view(regions.astype(dtype, copy=False), window, axis=(-2, -1))
        return np.einsum("...yxij,...ij->...yx", windows, templates.astype(dtype, copy=False))

    return run


def grid_by_matmul(case: Case, matrices: Array) -> Run:
    y, x = np.indices(case.result_item[:2], matrices.dtype)
    pixels = np.stack([x, y, np.ones_like(x)], -1).reshape(math.prod(x.shape), 3)
    shape = case.result.shape
    transposed = np.ascontiguousarray(matrices.mT)
    return lambda: (pixels @ transposed).reshape(shape)


def grid_by_sum(case: Case, matrices: Array) -> Run:
    y, x = (np.arange(side, dtype=matrices.dtype)[:, None] for side in case.result_item[:2])
    a, b, c = (matrices[..., None, :, column] for column in range(3))
    # With each point as one complex number, NumPy's inner loop runs along a row, not over 2 values.
    point = np.result_type(matrices, np.complex64)
    return lambda: ((a * x + c).view(point).mT + (b * y).view(point))[..., None].view(x.dtype)
