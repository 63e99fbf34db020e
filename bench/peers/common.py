"""What several peers prepare alike, on the host."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bench.case import Case
from bench.machine import Array

PAD_MODES = {"nearest": "edge", "reflect": "symmetric", "mirror": "reflect"}
LARGEST_TOEPLITZ_MATRIX = 8_000_000


def pad(case: Case, images: Array) -> Array:
    """Extends the images by as much as the sliding window reaches beyond them."""
    if case.mode == "valid":
        return images
    widths = [(0, 0)] * (images.ndim - 2) + case.padding
    return np.pad(images, widths, PAD_MODES.get(case.boundary, case.boundary))


def has_a_mask_each(case: Case) -> bool:
    """Whether the images' last batch axis is the masks' own, and no bank."""
    images, masks = (each.shape[:-2] for each in case.operands)
    return len(masks) == 1 and images[-1:] == masks and (len(images) == 1 or masks != (1,))


def transform_length(least: int) -> int:
    """A power of two if one is near, and else the next even number of the factors 2, 3 and 5."""
    from scipy.fft import next_fast_len

    power = 1 << (least - 1).bit_length()
    return power if power <= 1.15 * least else 2 * next_fast_len(-(-least // 2), real=True)


def correlation_masks(case: Case, masks: Array) -> Array:
    return np.ascontiguousarray(masks[..., ::-1, ::-1] if case.operation == "convolve" else masks)


def toeplitz_matrix(case: Case, masks: Array) -> Array | None:
    """The matrix that takes a flattened image to its results for every mask, if it is small."""
    bank = correlation_masks(case, masks).reshape(-1, *case.window)
    pixels = math.prod(case.image)
    entries = pixels * len(bank) * math.prod(case.result_item)
    if has_a_mask_each(case) or max(entries, pixels**2) > LARGEST_TOEPLITZ_MATRIX:
        return None
    impulses = pad(case, np.eye(pixels, dtype=masks.dtype).reshape(pixels, *case.image))
    windows = sliding_window_view(impulses, case.window, axis=(1, 2))
    return np.ascontiguousarray(np.einsum("pyxij,mij->pmyx", windows, bank).reshape(pixels, -1))


def sampling_matrices(case: Case, matrices: Array) -> Array:
    """The float64 3x3 matrices that lead from a warp's result to its image."""
    square = np.zeros((*matrices.shape[:-2], 3, 3))
    square[..., 2, 2] = 1
    square[..., : matrices.shape[-2], :] = matrices
    is_inverse = case.options.get("inverse") or case.operation == "affine_grid"
    return square if is_inverse else np.linalg.inv(square)
