"""Peers in eager PyTorch, on either device. On a GPU they reach cuDNN, cuBLAS and cuFFT."""

import itertools
import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from bench.case import MOST_DIRECT_TERMS, Case, Shape
from bench.machine import Array, Run
from bench.peers import common

SAMPLING = {"nearest": "nearest", "linear": "bilinear", "cubic": "bicubic"}
SAMPLING_PADDING = {"constant": "zeros", "nearest": "border", "reflect": "reflection"}
PADDING = {"constant": "constant", "nearest": "replicate", "mirror": "reflect", "wrap": "circular"}
LARGEST_BAND = 512
LARGEST_UNPADDED_TRANSFORM = 96


def result_type(case: Case) -> torch.dtype:
    dtype: torch.dtype = getattr(torch, case.result.dtype)
    return dtype


def _converter(case: Case) -> Callable[[Array], Tensor]:
    """Views an array as a tensor, and converts it if it lacks the result's type."""
    dtype = result_type(case)
    return lambda array: torch.as_tensor(array).to(dtype)


def narrowed(values: Array, dtype: str) -> Tensor:
    """Rounded and saturated, in place where that saves memory."""
    values = torch.as_tensor(values)
    if "int" in dtype:
        limits = torch.iinfo(getattr(torch, dtype))
        values = values.round_().clamp_(limits.min, limits.max)
    return values.to(getattr(torch, dtype))


def _on_host(array: Array) -> Array:
    return torch.as_tensor(array).cpu().numpy()


def _beside(array: Array, values: Array) -> Tensor:
    return torch.as_tensor(values, device=torch.as_tensor(array).device)


def extended_indices(case: Case, device: torch.device) -> list[Tensor]:
    """Which row, and which column, stands at each place of the padded image."""
    mode = common.PAD_MODES.get(case.boundary, case.boundary)
    axes = zip(case.image, case.padding, strict=True)
    return [torch.as_tensor(np.pad(np.arange(n), pads, mode), device=device) for n, pads in axes]


def _padder(case: Case, images: Array) -> Callable[[], Tensor]:
    """Gives the padded images, in the result's type."""
    convert = _converter(case)
    if isinstance(images, np.ndarray) or case.mode == "valid":
        return lambda: convert(common.pad(case, images))
    if case.boundary == "constant":
        return lambda: functional.pad(convert(images), (*case.padding[1], *case.padding[0]))
    rows, cols = extended_indices(case, images.device)
    return lambda: convert(images)[..., rows[:, None], cols]


def correlation_masks(case: Case, masks: Array) -> Tensor:
    return _beside(masks, common.correlation_masks(case, _on_host(masks)))


def conv2d(case: Case, images: Array, masks: Array) -> Run:
    convert, shape = _converter(case), case.result.shape
    weight = correlation_masks(case, masks).reshape(-1, 1, *case.window)
    groups = len(weight) if common.has_a_mask_each(case) else 1
    pads_itself = case.boundary == "constant" and all(a == b for a, b in case.padding)
    padding = [before if pads_itself else 0 for before, _ in case.padding]
    padded = _padder(case, images)

    def run() -> Tensor:
        x = convert(images) if pads_itself else padded()
        x = x.reshape(-1, groups, *x.shape[-2:])
        return functional.conv2d(x, weight, padding=padding, groups=groups).reshape(shape)

    return run


def depthwise(
    case: Case, images: Array, masks: Array = None, layout: Any = torch.preserve_format
) -> Run | None:
    """A group for each colour, which keeps them interleaved. Boxes and bells take two passes."""
    if masks is None:
        taps = (
            [case.bell] * 2 if case.family == "gaussian" else [np.ones(k) / k for k in case.window]
        )
        passes = [_beside(images, taps[0][:, None]), _beside(images, taps[1][None])]
    else:
        passes = [correlation_masks(case, masks)]
    pads = [before for before, _ in case.padding]
    pads_itself = (
        case.boundary == "constant" and masks is not None and case.padding == [(p, p) for p in pads]
    )
    if not pads_itself and case.boundary not in PADDING:
        return None
    dtype, shape, groups = result_type(case), case.result.shape, (1, *case.batch)[-1]
    weights = [w.to(dtype).expand(groups, -1, -1)[:, None].contiguous() for w in passes]
    source = torch.as_tensor(images).view(-1, groups, *case.image)
    widths = (*case.padding[1], *case.padding[0])

    def run() -> Tensor:
        x = source.to(dtype, memory_format=layout)
        x = x if pads_itself else functional.pad(x, widths, PADDING[case.boundary])
        for weight in weights:
            x = functional.conv2d(x, weight, padding=pads if pads_itself else 0, groups=groups)
        return x.view(shape)

    return run


def depthwise_on_planes(case: Case, images: Array, masks: Array = None) -> Run | None:
    """Where the images must be converted anyway, that can also part their colours."""
    if not case.is_interleaved or case.operands[0].dtype == case.result.dtype:
        return None
    return depthwise(case, images, masks, torch.contiguous_format)


def resize(case: Case, images: Array) -> Run | None:
    """Its `area` is the exact mean only for whole factors."""
    is_whole = all(n % m == 0 for n, m in zip(case.image, case.result_item, strict=True))
    if case.interpolation == "area" and not is_whole:
        return None
    mode = (SAMPLING | {"nearest": "nearest-exact", "area": "area"})[case.interpolation]
    shrinks = any(n > m for n, m in zip(case.image, case.result_item, strict=True))
    smooths = shrinks and mode.startswith("bi") and case.options.get("antialias", True)
    source = torch.as_tensor(images).view(-1, (1, *case.batch)[-1], *case.image)
    shape, dtype = case.result.shape, case.result.dtype
    lacks_type = (mode == "area" or source.is_cuda) if dtype == "uint8" else not source.is_cuda
    converts = case.is_narrow and lacks_type and mode != "nearest-exact"
    working_type = result_type(case.widened if converts else case)

    def run() -> Tensor:
        x = functional.interpolate(
            source.to(working_type), shape[-2:], mode=mode, antialias=smooths
        )
        return (narrowed(x, dtype) if converts else x).view(shape)

    return run


def _convolve_by_fft(case: Case, images: Array, masks: Tensor) -> Run:
    """Zeros need only pad one end, since the other wraps round to them. An axis along which the
    mask has one weight is not transformed."""
    convert, padded, is_zero = _converter(case), _padder(case, images), case.boundary == "constant"
    axes, lengths, kept = [], [], []
    for axis in -2, -1:
        (before, after), k, count = case.padding[axis], case.window[axis], case.result_item[axis]
        start = k - 1 - (before if is_zero else 0)
        kept.append(slice(start, start + count))
        if k > 1:
            needed = case.image[axis] + before + (0 if is_zero else after)
            axes.append(axis)
            lengths.append(common.transform_length(max(needed, start + count, k)))

    def run() -> Tensor:
        spectrum = torch.fft.rfftn(convert(images) if is_zero else padded(), lengths, axes)
        spectrum = spectrum * torch.fft.rfftn(masks, lengths, axes, norm="forward")
        return torch.fft.irfftn(spectrum, lengths, axes, norm="forward")[..., kept[0], kept[1]]

    return run


def convolve_by_fft(case: Case, images: Array, masks: Array) -> Run | None:
    if case.terms <= MOST_DIRECT_TERMS:
        return None
    return _convolve_by_fft(case, images, correlation_masks(case, masks).flip(-2, -1))


def gaussian_by_fft(case: Case, images: Array) -> Run:
    mask = np.outer(case.bell, case.bell).astype(case.result.dtype)
    return _convolve_by_fft(case, images, _beside(images, mask))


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
    if stack.ndim == 3:
        return lambda: (convert(weights) @ convert(stack).flatten(-2)).reshape(shape)
    return lambda: (convert(weights)[..., None, :] @ convert(stack).flatten(-2)).reshape(shape)


def dot(case: Case, a: Array, b: Array) -> Run:
    convert = _converter(case)
    if (a.ndim, b.ndim) == (4, 3):
        return lambda: convert(a).flatten(1) @ convert(b).flatten(1).T
    return lambda: torch.einsum("...yx,...yx->...", convert(a), convert(b))


def sums_by_cumsum(images: Tensor, window: Shape) -> Tensor:
    for axis, size in zip((-2, -1), window, strict=True):
        table = images.cumsum(axis, dtype=images.dtype)
        table = functional.pad(table, (1, 0) if axis == -1 else (0, 0, 1, 0))
        count = table.shape[axis] - size
        images = table.narrow(axis, size, count) - table.narrow(axis, 0, count)
    return images


def box_by_cumsum(case: Case, images: Array) -> Run:
    padded = _padder(case, images)

    def run() -> Tensor:
        sums = sums_by_cumsum(padded(), case.window)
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
    sums = sums_by_matmul if max(case.image) <= LARGEST_BAND else sums_by_cumsum
    return lambda: scores(case.metric, convert(regions), convert(templates), products, sums)


def match_by_conv2d(case: Case, regions: Array, templates: Array) -> Run | None:
    shape = case.result.shape

    def products(r: Tensor, t: Tensor) -> Tensor:
        t = t.reshape(-1, 1, *t.shape[-2:])
        groups = len(t) if r.ndim > 2 else 1
        r = r.reshape(-1, groups, *r.shape[-2:])
        return functional.conv2d(r, t, groups=groups).reshape(shape)

    return _match_by(products, case, regions, templates)


def _products_by_fft(case: Case) -> Callable[[Tensor, Tensor], Tensor]:
    rows, cols = case.result_item
    size = [
        n if n <= LARGEST_UNPADDED_TRANSFORM else common.transform_length(n) for n in case.image
    ]

    def products(r: Tensor, t: Tensor) -> Tensor:
        spectrum = torch.fft.rfft2(r, size) * torch.fft.rfft2(t, size).conj()
        return torch.fft.irfft2(spectrum, size)[..., :rows, :cols]

    return products


def match_by_fft(case: Case, regions: Array, templates: Array) -> Run | None:
    return _match_by(_products_by_fft(case), case, regions, templates)


def match_all_by_fft(case: Case, regions: Array, templates: Array) -> Run | None:
    """On large images, a GPU's cumulative sums down the columns can be slower than transforms."""
    if case.metric in ("sad", "product") or max(case.image) <= LARGEST_BAND:
        return None
    convert, products = _converter(case), _products_by_fft(case)
    ones = convert(_beside(regions, np.ones(case.window)))
    return lambda: scores(
        case.metric, convert(regions), convert(templates), products, lambda x, _: products(x, ones)
    )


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


def to_pixels(rows: int, cols: int) -> Array:
    """The matrix from PyTorch's coordinates, in which an image spans -1 to 1, to pixels."""
    return np.array([[cols / 2, 0, (cols - 1) / 2], [0, rows / 2, (rows - 1) / 2], [0, 0, 1]])


def _grid(case: Case, matrices: Array, from_pixels: Array) -> Callable[[], Tensor]:
    rows, cols = case.result_item[:2]
    theta = from_pixels @ common.sampling_matrices(case, _on_host(matrices)) @ to_pixels(rows, cols)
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
    from_pixels = convert(_beside(points, np.linalg.inv(to_pixels(*case.image))))
    scale, offset = from_pixels.diagonal()[:2], from_pixels[:2, 2]

    def grid() -> Tensor:
        return torch.addcmul(offset, convert(points), scale).reshape(-1, *item, 2)

    # A network would give its flow in PyTorch's coordinates to begin with.
    return _grid_sample(case, images, cache(grid) if case.operands[1].kind == "flow" else grid)


def warp_affine(case: Case, images: Array, matrices: Array) -> Run | None:
    return _grid_sample(case, images, _grid(case, matrices, np.linalg.inv(to_pixels(*case.image))))
