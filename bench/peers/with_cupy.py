"""Peers in CuPy, which views PyTorch's arrays through DLPack."""

import cupy
import cupyx.scipy.ndimage
import cupyx.scipy.signal

from bench.case import Case
from bench.machine import Array, Run
from bench.peers.common import sampling_matrices
from bench.peers.with_torch import correlation_masks


def fftconvolve(case: Case, images: Array, masks: Array) -> Run | None:
    if (case.operation, case.mode, case.boundary) != ("convolve", "full", "constant"):
        return None
    x = cupy.from_dlpack(images)
    k = cupy.from_dlpack(masks[(None,) * (images.ndim - masks.ndim)])
    return lambda: cupyx.scipy.signal.fftconvolve(x, k, axes=(x.ndim - 2, x.ndim - 1))


def correlate1d(case: Case, images: Array, masks: Array) -> Run | None:
    if masks.ndim > 2 or min(case.window) > 1 or case.mode != "same":
        return None
    x, k = cupy.from_dlpack(images), cupy.from_dlpack(correlation_masks(case, masks).flatten())
    axis, dtype = x.ndim - (1 if case.window[0] == 1 else 2), cupy.dtype(case.result.dtype)
    return lambda: cupyx.scipy.ndimage.correlate1d(x, k, axis, dtype, case.boundary)


def gaussian_filter(case: Case, images: Array) -> Run:
    x, dtype = cupy.from_dlpack(images), cupy.dtype(case.result.dtype)
    sigmas = (0,) * (x.ndim - 2) + (case.options["sigma"],) * 2
    return lambda: cupyx.scipy.ndimage.gaussian_filter(x, sigmas, 0, dtype, case.boundary)


def box(case: Case, images: Array) -> Run | None:
    if (case.operation, case.mode, case.operands[0].dtype) != (
        "box_sum",
        "valid",
        case.result.dtype,
    ):
        return None
    x = cupy.from_dlpack(images)
    down, across = (cupy.ones(size, cupy.float32) for size in case.window)
    (top, left), (rows, cols) = (size // 2 for size in case.window), case.result_item

    def run() -> Array:
        sums = cupyx.scipy.ndimage.correlate1d(x, down, x.ndim - 2, mode="constant")
        sums = cupyx.scipy.ndimage.correlate1d(sums, across, x.ndim - 1, mode="constant")
        return sums[..., top : top + rows, left : left + cols]

    return run


def affine_transform(case: Case, images: Array, matrices: Array) -> Run | None:
    if case.batch or (case.interpolation, case.boundary) != ("linear", "constant"):
        return None
    x, shape, dtype = cupy.from_dlpack(images), case.result_item, case.result.dtype
    rows_first = sampling_matrices(case, matrices.cpu().numpy())[[1, 0]][:, [1, 0, 2]]
    matrix = cupy.asarray(rows_first)
    return lambda: cupyx.scipy.ndimage.affine_transform(
        x, matrix, output_shape=shape, output=cupy.dtype(dtype), order=1, mode="grid-constant"
    )
