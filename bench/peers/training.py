"""PyTorch's own layers, as calls that autograd can follow back to both operands."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from bench.case import Case
from bench.machine import Run
from bench.peers.common import has_a_mask_each
from bench.peers.with_torch import SAMPLING, SAMPLING_PADDING, to_pixels


def conv2d(case: Case, images: Tensor, masks: Tensor) -> Run | None:
    if case.boundary != "constant" or any(a != b for a, b in case.padding):
        return None
    groups, shape = len(masks) if has_a_mask_each(case) else 1, case.result.shape
    padding, window, image = [before for before, _ in case.padding], case.window, case.image

    def run() -> Tensor:
        weight = masks.flip(-2, -1) if case.operation == "convolve" else masks
        x, weight = images.view(-1, groups, *image), weight.view(-1, 1, *window)
        return functional.conv2d(x, weight, padding=padding, groups=groups).view(shape)

    return run


def _sampled(case: Case, images: Tensor, make_points: Run) -> Run:
    from_pixels = torch.as_tensor(np.linalg.inv(to_pixels(*case.image))).to(images)
    scale, offset, shape = from_pixels.diagonal()[:2], from_pixels[:2, 2], case.result.shape
    options = SAMPLING[case.interpolation], SAMPLING_PADDING[case.boundary], False

    def run() -> Tensor:
        grid = torch.addcmul(offset, make_points(), scale).view(-1, *shape[-2:], 2)
        x = images.view(len(grid), -1, *images.shape[-2:])
        return functional.grid_sample(x, grid, *options).view(shape)

    return run


def remap(case: Case, images: Tensor, points: Tensor) -> Run:
    return _sampled(case, images, lambda: points)


def warp_affine(case: Case, images: Tensor, matrices: Tensor) -> Run | None:
    """Its grid is a broadcast sum, which is far quicker than `affine_grid` on a GPU."""
    if not case.options.get("inverse"):
        return None
    y, x = (torch.arange(side).to(images)[:, None] for side in case.result_item)

    def points() -> Tensor:
        a, b, c = matrices[..., None, :, :].unbind(-1)
        return (a * x + c)[..., None, :, :] + (b * y)[..., None, :]

    return _sampled(case, images, points)
