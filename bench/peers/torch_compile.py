"""Each formula in plain PyTorch, fused by torch.compile for the shape at hand."""

import itertools
from collections.abc import Callable
from functools import partial

import torch
import torch._dynamo
import torch._inductor.config
from torch import Tensor
from torch.nn import functional

from bench.case import Case, Shape
from bench.machine import Run
from bench.peers.common import sampling_matrices
from bench.peers.with_torch import (
    correlation_masks,
    extended_indices,
    narrowed,
    result_type,
    scores,
    sums_by_cumsum,
)

LARGEST_UNROLLED_BOX = 17

torch._dynamo.config.recompile_limit = 256  # One function serves many shapes.
torch._inductor.config.compile_threads = 1  # Several processes compile at once.


def _compiled(function: Callable[..., Tensor], *arguments: object) -> Run:
    return partial(torch.compile(function, dynamic=False, fullgraph=True), *arguments)


def _shifted_sums(images: Tensor, masks: Tensor, padding: Shape, dtype: str) -> Tensor:
    padded = functional.pad(images.to(masks.dtype), padding)
    height, width = masks.shape[-2:]
    rows, cols = padded.shape[-2] - height + 1, padded.shape[-1] - width + 1
    terms = [
        padded[..., i : i + rows, j : j + cols] * masks[..., i : i + 1, j : j + 1]
        for i, j in itertools.product(range(height), range(width))
    ]
    return narrowed(sum(terms[1:], terms[0]), dtype)


def convolve(case: Case, images: Tensor, masks: Tensor) -> Run | None:
    if case.boundary != "constant":
        return None
    padding = (*case.padding[1], *case.padding[0])
    masks = correlation_masks(case, masks).to(result_type(case.widened))
    return _compiled(_shifted_sums, images, masks, padding, case.result.dtype)


def _two_passes(images: Tensor, index: list[Tensor], weights: Tensor) -> Tensor:
    for axis, extended in zip((-2, -1), index, strict=True):
        side, padded = images.shape[axis], images.index_select(axis, extended)
        terms = [padded.narrow(axis, i, side) * weights[i] for i in range(len(weights))]
        images = sum(terms[1:], terms[0])
    return images


def gaussian(case: Case, images: Tensor) -> Run | None:
    if case.boundary == "constant":
        return None
    weights = torch.as_tensor(case.bell, device=images.device).to(result_type(case))
    return _compiled(_two_passes, images, extended_indices(case, images.device), weights)


def _weighted_sum(stack: Tensor, weights: Tensor) -> Tensor:
    return (stack * weights[..., None, None]).sum(-3)


def weighted_sum(case: Case, stack: Tensor, weights: Tensor) -> Run:
    return _compiled(_weighted_sum, stack, weights)


def _dot(a: Tensor, b: Tensor, dtype: torch.dtype) -> Tensor:
    return (a.to(dtype) * b).sum((-2, -1))


def dot(case: Case, a: Tensor, b: Tensor) -> Run:
    return _compiled(_dot, a, b, result_type(case))


def _unfolded(regions: Tensor, window: Shape) -> Tensor:
    return regions.unfold(-2, window[0], 1).unfold(-2, window[1], 1)


def _unfolded_products(regions: Tensor, templates: Tensor) -> Tensor:
    return (_unfolded(regions, templates.shape[-2:]) * templates[..., None, None, :, :]).sum(
        (-2, -1)
    )


def _separable_sums(regions: Tensor, window: Shape) -> Tensor:
    return regions.unfold(-2, window[0], 1).sum(-1).unfold(-1, window[1], 1).sum(-1)


def _match(regions: Tensor, templates: Tensor, metric: str, dtype: torch.dtype) -> Tensor:
    return scores(
        metric, regions.to(dtype), templates.to(dtype), _unfolded_products, _separable_sums
    )


def match(case: Case, regions: Tensor, templates: Tensor) -> Run | None:
    if case.metric == "sad":
        return None
    return _compiled(_match, regions, templates, case.metric, result_type(case))


def _sums_by_shifts(images: Tensor, window: Shape) -> Tensor:
    for axis, size in zip((-2, -1), window, strict=True):
        shifted = [images.narrow(axis, i, images.shape[axis] - size + 1) for i in range(size)]
        images = sum(shifted[1:], shifted[0])
    return images


def _box_by(sums: Callable[..., Tensor], case: Case, images: Tensor) -> Run | None:
    if case.operation != "box_sum" or case.mode != "valid" or images.dtype != result_type(case):
        return None
    return _compiled(sums, images, case.window)


def _unrolls(case: Case) -> bool:
    """Up to this size, shifted sums are at least 1.5 times as quick as cumulative ones."""
    return max(case.window) <= LARGEST_UNROLLED_BOX


def box_by_shifts(case: Case, images: Tensor) -> Run | None:
    return _box_by(_sums_by_shifts, case, images) if _unrolls(case) else None


def box_by_cumsum(case: Case, images: Tensor) -> Run | None:
    return None if _unrolls(case) else _box_by(sums_by_cumsum, case, images)


def _grid(matrices: Tensor, rows: int, cols: int) -> Tensor:
    y = torch.arange(rows, device=matrices.device)[:, None, None]
    x = torch.arange(cols, device=matrices.device)[:, None]
    m = matrices[..., None, None, :, :]
    return m[..., 0] * x + m[..., 1] * y + m[..., 2]


def affine_grid(case: Case, matrices: Tensor) -> Run:
    return _compiled(_grid, matrices, *case.result_item[:2])


def _warp(images: Tensor, matrices: Tensor, rows: int, cols: int, dtype: str) -> Tensor:
    """Of images[N, H, W, C]."""
    height, width = images.shape[1:3]
    x, y = _grid(matrices, rows, cols).unbind(-1)
    item = torch.arange(len(images), device=images.device)[:, None, None]
    terms = []
    for i, j in itertools.product(range(2), range(2)):
        row, col = y.floor() + i, x.floor() + j
        inside = (row >= 0) & (row < height) & (col >= 0) & (col < width)
        pixel = images[item, row.clamp(0, height - 1).int(), col.clamp(0, width - 1).int()]
        weight = (1 - abs(y - row)) * (1 - abs(x - col))
        terms.append(torch.where(inside[..., None], pixel * weight[..., None], 0))
    return narrowed(sum(terms[1:], terms[0]), dtype)


def warp_affine(case: Case, images: Tensor, matrices: Tensor) -> Run | None:
    if case.interpolation != "linear" or case.boundary != "constant":
        return None
    inverse = sampling_matrices(case, matrices.cpu().numpy())[..., :2, :].reshape(-1, 2, 3)
    matrices = torch.as_tensor(inverse, device=images.device).to(result_type(case.widened))
    colours, result = case.batch[-1] if case.is_interleaved else 1, case.result
    images = images.reshape(-1, colours, *case.image).permute(0, 2, 3, 1)
    matrices = matrices.expand(len(images), 2, 3)
    run = _compiled(_warp, images, matrices, *case.result_item, result.dtype)
    return lambda: run().permute(0, 3, 1, 2).view(result.shape)
