"""Peers in eager PyTorch, on either device. On a GPU they reach cuDNN, cuBLAS and cuFFT."""

import itertools
import math
from collections.abc import Callable
from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from bench.case import Case, Shape
from bench.machine import Array, Run
from bench.peers import common

SAMPLING = {"nearest": "nearest", "linear": "bilinear", "cubic": "bicubic"}
SAMPLING_PADDING = {"constant": "zeros", "nearest": "border", "reflect": "reflection"}


def result_type(case: Case) -> torch.dtype:
    dtype: torch.dtype = getattr(torch, case.result.dtype)
    return dtype


def _converter(case: Case) -> Callable[[Array], Tensor]:
    """Views an array as a tensor, and converts it if it lacks the result's type."""
    dtype = result_type(case)
    return lambda array: torch.as_tensor(array).to(dtype)


def _on_host(array: Array) -> Array:
    return torch.as_tensor(array).cpu().numpy()


def _beside(array: Array, values: Array) -> Tensor:
    return torch.as_tensor(values, device=torch.as_tensor(array).device)


def _pad(case: Case, images: Array) -> Array:
    if isinstance(images, np.ndarray) or case.mode == "valid":
        return common.pad(case, images)
    if case.boundary != "constant":
        raise NotImplementedError("on a GPU, this peer pads only with a constant")
    return functional.pad(images, (*case.padding[1], *case.padding[0]))


def correlation_masks(case: Case, masks: Array) -> Tensor:
    return _beside(masks, common.correlation_masks(case, _on_host(masks)))


def conv2d(case: Case, images: Array, masks: Array) -> Run:
    convert, shape = _converter(case), case.result.shape
    weight = correlation_masks(case, masks).reshape(-1, 1, *case.window)
    groups = len(weight) if common.has_a_mask_each(case) else 1
    pads_itself = case.boundary == "constant" and all(a == b for a, b in case.padding)
    padding = [before if pads_itself else 0 for before, _ in case.padding]

    def run() -> Tensor:
        x = convert(images if pads_itself else _pad(case, images))
        x = x.reshape(-1, groups, *x.shape[-2:])
        return functional.conv2d(x, weight, padding=padding, groups=groups).reshape(shape)

    return run


def toeplitz(case: Case, images: Array, masks: Array) -> Run | None:
    matrix = common.toeplitz_matrix(case, _on_host(masks))
    if matrix is None:
        return None
    convert, shape, matrix = _converter(case), case.result.shape, _beside(masks, matrix)
    return lambda: (convert(images).reshape(-1, len(matrix)) @ matrix).reshape(shape)


def sum_by_matmul(case: Case, stack: Array, weights: Array) -> Run:
    convert, shape = _converter(case), case.result.shape
    if stack.ndim == 3 and weights.ndim == 1:
        return lambda: torch.mv(convert(stack).flatten(-2).T, convert(weights)).reshape(shape)
    return lambda: (convert(weights)[..., None, :] @ convert(stack).flatten(-2)).reshape(shape)


def dot_by_einsum(case: Case, a: Array, b: Array) -> Run:
    convert = _converter(case)
    return lambda: torch.einsum("...yx,...yx->...", convert(a), convert(b))


def sums_by_cumsum(images: Tensor, window: Shape) -> Tensor:
    for axis, size in zip((-2, -1), window, strict=True):
        table = images.cumsum(axis, dtype=images.dtype)
        table = functional.pad(table, (1, 0) if axis == -1 else (0, 0, 1, 0))
        count = table.shape[axis] - size
        images = table.narrow(axis, size, count) - table.narrow(axis, 0, count)
    return images


def box_by_cumsum(case: Case, images: Array) -> Run:
    convert = _converter(case)

    def run() -> Tensor:
        sums = sums_by_cumsum(convert(_pad(case, images)), case.window)
        return sums.div_(case.terms) if case.operation == "box_mean" else sums

    return run


@cache
def _band(side: int, size: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    return torch.ones(side - size + 1, side, dtype=dtype, device=device).triu().tril(size - 1)


def sums_by_matmul(images: Tensor, window: Shape) -> Tensor:
    """Two products with bands of ones, which on small images is quicker than cumulative sums."""
    down, across = (
        _band(side, size, images.dtype, images.device)
        for side, size in zip(images.shape[-2:], window, strict=True)
    )
    return ((images @ across.T).mT @ down.T).mT


def scores(
    metric: str,
    regions: Tensor,
    templates: Tensor,
    products: Callable[[Tensor, Tensor], Tensor],
    window_sums: Callable[[Tensor, Shape], Tensor] = sums_by_cumsum,
) -> Tensor:
    """Any metric but `sad`, from a correlation and the windows' sums."""
    if metric == "product":
        return products(regions, templates)
    window = tuple(templates.shape[-2:])
    region_energy = window_sums(regions * regions, window)
    if metric != "ssd":
        templates = templates - templates.mean((-2, -1), keepdim=True)
        region_energy = region_energy - window_sums(regions, window) ** 2 / math.prod(window)
    template_energy = (templates * templates).sum((-2, -1), keepdim=True)
    if metric == "zncc":
        return products(regions, templates) * torch.rsqrt(region_energy * template_energy)
    return region_energy + template_energy - 2 * products(regions, templates)


def _match_by(
    products: Callable[[Tensor, Tensor], Tensor], case: Case, regions: Array, templates: Array
) -> Run | None:
    if case.metric == "sad":
        return None
    convert = _converter(case)
    return lambda: scores(
        case.metric, convert(regions), convert(templates), products, sums_by_matmul
    )


def match_by_conv2d(case: Case, regions: Array, templates: Array) -> Run | None:
    shape = case.result.shape

    def products(r: Tensor, t: Tensor) -> Tensor:
        t = t.reshape(-1, 1, *t.shape[-2:])
        r = r.reshape(-1, len(t), *r.shape[-2:])
        return functional.conv2d(r, t, groups=len(t)).reshape(shape)

    return _match_by(products, case, regions, templates)


def match_by_fft(case: Case, regions: Array, templates: Array) -> Run | None:
    (rows, cols), size = case.result_item, case.image

    def products(r: Tensor, t: Tensor) -> Array:
        spectrum = torch.fft.rfft2(r) * torch.fft.rfft2(t, size).conj()
        return torch.fft.irfft2(spectrum, size)[..., :rows, :cols]

    return _match_by(products, case, regions, templates)


def match_by_shifts(case: Case, regions: Array, templates: Array) -> Run | None:
    if case.metric != "sad":
        return None
    convert, (rows, cols) = _converter(case), case.window

    def run() -> Tensor:
        r, t = convert(regions), convert(templates)
        out = r.new_empty(case.result.shape)
        for y, x in itertools.product(*map(range, case.result_item)):
            out[..., y, x] = (r[..., y : y + rows, x : x + cols] - t).abs_().sum((-2, -1))
        return out

    return run


def _to_pixels(rows: int, cols: int) -> Array:
    """The matrix from PyTorch's coordinates, in which an image spans -1 to 1, to pixels."""
    return np.array([[cols / 2, 0, (cols - 1) / 2], [0, rows / 2, (rows - 1) / 2], [0, 0, 1]])


def _grid(case: Case, matrices: Array, from_pixels: Array) -> Callable[[], Tensor]:
    rows, cols = case.result_item[:2]
    theta = (
        from_pixels @ common.sampling_matrices(case, _on_host(matrices)) @ _to_pixels(rows, cols)
    )
    theta = _beside(matrices, theta[..., :2, :].reshape(-1, 2, 3).astype(case.result.dtype))
    return lambda: functional.affine_grid(theta, [len(theta), 1, rows, cols], align_corners=False)


def affine_grid(case: Case, matrices: Array) -> Run:
    grid, shape = _grid(case, matrices, np.eye(3)), case.result.shape
    return lambda: grid().reshape(shape)


def _grid_sample(case: Case, images: Array, make_grid: Callable[[], Tensor]) -> Run | None:
    if case.boundary not in SAMPLING_PADDING:
        return None
    convert, shape = _converter(case), case.result.shape
    mode, padding = SAMPLING[case.interpolation], SAMPLING_PADDING[case.boundary]

    def run() -> Tensor:
        grid = make_grid()
        x = convert(images).reshape(len(grid), -1, *images.shape[-2:])
        return functional.grid_sample(x, grid, mode, padding, align_corners=False).reshape(shape)

    return run


def remap(case: Case, images: Array, points: Array) -> Run | None:
    convert, item = _converter(case), case.result_item
    from_pixels = convert(_beside(points, np.linalg.inv(_to_pixels(*case.image))))
    scale, offset = from_pixels.diagonal()[:2], from_pixels[:2, 2]
    return _grid_sample(
        case, images, lambda: torch.addcmul(offset, convert(points), scale).reshape(-1, *item, 2)
    )


def warp_affine(case: Case, images: Array, matrices: Array) -> Run | None:
    return _grid_sample(case, images, _grid(case, matrices, np.linalg.inv(_to_pixels(*case.image))))
