"""Peers that take one photograph a call, with its colours interleaved: OpenCV and Pillow."""

from collections.abc import Callable

import cv2
import numpy as np

from bench.case import Case
from bench.machine import Array, Run
from bench.peers.common import correlation_masks, has_a_mask_each, pad, sampling_matrices
from bench.peers.with_opencv import BORDERS, INTERPOLATIONS

MOST_CUBIC_COLOURS = 4
RESIZING = INTERPOLATIONS | {"nearest": cv2.INTER_NEAREST_EXACT, "area": cv2.INTER_AREA}


def _photographs(case: Case, images: Array, others: Array) -> list[tuple[Array, Array]]:
    """Each as [H, W, C], with its own item of the other operand."""
    colours = case.batch[-1] if case.is_interleaved else 1
    photographs = np.moveaxis(images.reshape(-1, colours, *images.shape[-2:]), 1, -1)
    others = others.reshape(-1, *others.shape[-case.item_axes[1] :])
    return [(each, others[i % len(others)]) for i, each in enumerate(photographs)]


def _opencv_call(case: Case) -> Callable[[Array, Array, Array], object] | None:
    size, window = (
        case.result_item[::-1],
        case.window[::-1] if case.family in ("gaussian", "box") else (),
    )
    border, interpolation = BORDERS[case.boundary], case.interpolation
    if case.family in ("convolve", "gaussian", "box") and (
        case.mode != "same" or case.boundary == "wrap"
    ):
        return None
    if interpolation == "cubic" and case.is_interleaved and case.batch[-1] > MOST_CUBIC_COLOURS:
        return None
    match case.family:
        case "convolve" if case.operands[1].arguments == ("sobel",):
            return lambda x, _, out: cv2.Sobel(x, -1, 1, 0, out, borderType=border)
        case "convolve" if not has_a_mask_each(case):
            return lambda x, mask, out: cv2.filter2D(x, -1, mask, out, borderType=border)
        case "gaussian":
            sigma = case.options["sigma"]
            return lambda x, _, out: cv2.GaussianBlur(x, window, sigma, out, sigma, border)
        case "box" if case.operation == "box_mean":
            return lambda x, _, out: cv2.blur(x, window, out, borderType=border)
        case "remap":
            flags = INTERPOLATIONS[interpolation]
            return lambda x, points, out: cv2.remap(x, points, None, flags, out, border)
        case "warp_affine":
            flags = INTERPOLATIONS[interpolation] | cv2.WARP_INVERSE_MAP
            return lambda x, matrix, out: cv2.warpAffine(x, matrix[:2], size, out, flags, border)
        case "warp_perspective":
            flags = INTERPOLATIONS[interpolation] | cv2.WARP_INVERSE_MAP
            return lambda x, matrix, out: cv2.warpPerspective(x, matrix, size, out, flags, border)
        case "resize":  # Only its `area` smooths.
            shrinks = any(n > m for n, m in zip(case.image, case.result_item, strict=True))
            smooths = interpolation in ("linear", "cubic") and case.options.get("antialias", True)
            if not (smooths if shrinks else interpolation == "area"):
                return lambda x, _, out: cv2.resize(x, size, out, 0, 0, RESIZING[interpolation])
    return None


def _prepared(case: Case, others: Array) -> Array:
    if others is None:
        return np.zeros((1, 1))
    if case.family.startswith("warp"):
        return sampling_matrices(case, others)
    return correlation_masks(case, others) if case.family == "convolve" else others


def by_opencv(case: Case, images: Array, others: Array = None) -> Run | None:
    if not (call := _opencv_call(case)):
        return None
    items, result = _photographs(case, images, _prepared(case, others)), case.result
    shape = (len(items), *case.result_item, items[0][0].shape[-1])

    def run() -> Array:
        out = np.empty(shape, result.dtype)
        for i, (photograph, other) in enumerate(items):
            call(photograph.astype(out.dtype, copy=False), other, out[i])
        return out.transpose(0, 3, 1, 2).reshape(result.shape)

    return run


class _Pictures:
    """Pillow's results, which only the check turns into an array."""

    def __init__(self, pictures: list[Array], shape: tuple[int, ...]) -> None:
        self._pictures, self.shape = pictures, shape

    def __array__(self, dtype: object = None, copy: object = None) -> Array:
        pixels = np.moveaxis([np.atleast_3d(each) for each in self._pictures], -1, 1)
        (rows, cols), (height, width) = self.shape[-2:], pixels.shape[-2:]
        middle = pixels[..., (height - rows) // 2 :, (width - cols) // 2 :][..., :rows, :cols]
        return middle.reshape(self.shape)


def by_pillow(case: Case, images: Array, others: Array = None) -> Run | None:
    """Its filters have no boundaries, so it gets padded images."""
    from PIL import Image, ImageFilter

    size, colours = case.result_item[::-1], case.batch[-1] if case.is_interleaved else 1
    if {case.operands[0].dtype, case.result.dtype} != {"uint8"} or colours not in (1, 3):
        return None
    resample = {"nearest": Image.NEAREST, "linear": Image.BILINEAR, "cubic": Image.BICUBIC}.get(
        case.interpolation
    )
    slides = case.family in ("convolve", "box")
    items = _photographs(case, pad(case, images) if slides else images, _prepared(case, others))

    def call(other: Array) -> Callable[[Array], Array] | None:
        match case.family:
            case "convolve" if case.window in ((3, 3), (5, 5)) and not has_a_mask_each(case):
                kernel = ImageFilter.Kernel(case.window, other[::-1].ravel().tolist(), 1)
                return lambda picture: picture.filter(kernel)
            case "box" if case.operation == "box_mean" and all(k % 2 for k in case.window):
                box = ImageFilter.BoxBlur([k // 2 for k in case.window[::-1]])
                return lambda picture: picture.filter(box)
            case "warp_affine" | "warp_perspective" if case.boundary == "constant":
                to_corners = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])
                matrix = to_corners @ other @ np.linalg.inv(to_corners)
                kind = Image.AFFINE if case.family == "warp_affine" else Image.PERSPECTIVE
                entries = (matrix / matrix[2, 2]).ravel().tolist()[:8]
                return lambda picture: picture.transform(size, kind, entries, resample)
            case "resize" if resample is not None and case.options.get("antialias", True):
                return lambda picture: picture.resize(size, resample)
        return None

    calls = [(call(other), Image.fromarray(x[..., 0] if colours == 1 else x)) for x, other in items]
    shape = case.result.shape
    return calls[0][0] and (lambda: _Pictures([each(picture) for each, picture in calls], shape))
