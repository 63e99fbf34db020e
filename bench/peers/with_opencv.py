"""Peers in OpenCV, which takes one image a call."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from bench.case import Case
from bench.machine import Array, Run
from bench.peers.common import correlation_masks, has_a_mask_each, pad, sampling_matrices

BORDERS = {
    "constant": cv2.BORDER_CONSTANT,
    "nearest": cv2.BORDER_REPLICATE,
    "reflect": cv2.BORDER_REFLECT,
    "mirror": cv2.BORDER_REFLECT_101,
    "wrap": cv2.BORDER_WRAP,
}
DEPTHS = {"int32": cv2.CV_32S, "int64": cv2.CV_64F, "float32": cv2.CV_32F, "float64": cv2.CV_64F}
INTERPOLATIONS = {
    "nearest": cv2.INTER_NEAREST,
    "linear": cv2.INTER_LINEAR,
    "cubic": cv2.INTER_CUBIC,
}
METHODS = {"product": cv2.TM_CCORR, "ssd": cv2.TM_SQDIFF, "zncc": cv2.TM_CCOEFF_NORMED}


def _stacked(case: Case, images: Array) -> tuple[Array, dict[str, Any]]:
    """The batch as one tall image, and the options that put each result at its top left corner."""
    if images.ndim == 2 and case.mode == "same" and case.boundary != "wrap":
        return images, {"borderType": BORDERS[case.boundary]}
    if images.ndim == 2 and case.mode != "valid":
        (top, bottom), (left, right) = case.padding
        padded = cv2.copyMakeBorder(images, top, bottom, left, right, BORDERS[case.boundary])
    else:
        padded = pad(case, images)
    return padded.reshape(-1, padded.shape[-1]), {"anchor": (0, 0)}


def _unstacked(case: Case, tall: Array, batch: tuple[int, ...]) -> Array:
    rows, cols = case.result_item
    return tall.reshape(*batch, -1, tall.shape[-1])[..., :rows, :cols]


def _for_each_item(case: Case, call: Callable[..., object], images: Array, others: Array) -> Array:
    """Calls `call(image, other, out)` for every item, with images of the result's type."""
    batch, result = case.batch, case.result
    other_axes = 3 if case.operation == "remap" else 2
    images = np.broadcast_to(images.astype(result.dtype, copy=False), batch + images.shape[-2:])
    others = np.broadcast_to(others, batch + others.shape[-other_axes:])
    out = np.empty(result.shape, result.dtype)
    for item in np.ndindex(batch):
        call(images[item], others[item], out[item])
    return out


def _filter_each(case: Case, images: Array, masks: Array) -> Run:
    pads_itself = case.mode == "same" and case.boundary != "wrap"
    border, (rows, cols) = BORDERS[case.boundary], case.result_item

    def filter_one(image: Array, mask: Array, out: Array) -> None:
        if pads_itself:
            cv2.filter2D(image, -1, mask, dst=out, borderType=border)
        else:
            out[...] = cv2.filter2D(image, -1, mask, anchor=(0, 0))[:rows, :cols]

    return lambda: _for_each_item(
        case, filter_one, images if pads_itself else pad(case, images), masks
    )


def filter2d(case: Case, images: Array, masks: Array) -> Run:
    if has_a_mask_each(case):
        return _filter_each(case, images, correlation_masks(case, masks))
    bank = correlation_masks(case, masks).reshape(-1, *case.window)

    def run() -> Array:
        tall, options = _stacked(case, images.astype(bank.dtype, copy=False))
        out = np.empty((len(bank), *tall.shape), bank.dtype)
        for mask, part in zip(bank, out, strict=True):
            cv2.filter2D(tall, -1, mask, dst=part, **options)
        if masks.ndim == 2:
            return _unstacked(case, out, case.batch)
        return _unstacked(case, out, case.batch[::-1]).swapaxes(0, 1)

    return run


def gaussian_blur(case: Case, images: Array) -> Run | None:
    if case.boundary == "wrap":
        return None
    size, sigma, border = case.window, case.options["sigma"], BORDERS[case.boundary]

    def blur(image: Array, _: Array, out: Array) -> None:
        cv2.GaussianBlur(image, size, sigma, out, sigma, border)

    return lambda: _for_each_item(case, blur, images, images)


def box_filter(case: Case, images: Array) -> Run:
    depth, size, batch = DEPTHS[case.result.dtype], case.window[::-1], case.batch
    normalize = case.operation == "box_mean"

    def run() -> Array:
        tall, options = _stacked(case, images)
        sums = cv2.boxFilter(tall, depth, size, normalize=normalize, **options)
        return _unstacked(case, sums, batch)

    return run


def match_template(case: Case, regions: Array, templates: Array) -> Run | None:
    if case.metric not in METHODS or case.result.dtype != "float32":
        return None
    method = METHODS[case.metric]

    def match(region: Array, template: Array, out: Array) -> None:
        cv2.matchTemplate(region, template, method, out)

    return lambda: _for_each_item(case, match, regions, templates.astype(np.float32, copy=False))


def remap(case: Case, images: Array, points: Array) -> Run:
    interpolation, border = INTERPOLATIONS[case.interpolation], BORDERS[case.boundary]

    def sample(image: Array, where: Array, out: Array) -> None:
        cv2.remap(image, where, None, interpolation, out, border)

    return lambda: _for_each_item(case, sample, images, points.astype(np.float32, copy=False))


def warp_affine(case: Case, images: Array, matrices: Array) -> Run:
    flags = INTERPOLATIONS[case.interpolation] | cv2.WARP_INVERSE_MAP
    border, size = BORDERS[case.boundary], case.result_item[::-1]
    matrices = sampling_matrices(case, matrices)[..., :2, :]

    def warp(image: Array, matrix: Array, out: Array) -> None:
        cv2.warpAffine(image, matrix, size, out, flags, border)

    return lambda: _for_each_item(case, warp, images, matrices)
