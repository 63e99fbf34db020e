"""The operations' signatures and documentation. The library checks every argument."""

from tilewise._dispatch import run
from tilewise._types import (
    Array,
    Boundary,
    ChannelAxis,
    Device,
    DType,
    Metric,
    Mode,
    PerAxis,
    Resizing,
    Sampling,
    Size,
)


def convolve(
    images: Array,
    masks: Array,
    mode: Mode = "full",
    boundary: Boundary = "constant",
    fill: float = 0,
    *,
    channel_axis: ChannelAxis = ...,
    dtype: DType | None = None,
    out: Array | None = None,
    device: Device | None = None,
) -> Array:
    """Convolve images[..., H, W] with masks[..., h, w].

    `mode` keeps all H+h-1 rows that touch the image ("full"), H of those from (h-1)//2 on ("same"),
    or the H-h+1 that lie inside it ("valid"), and columns likewise. `boundary` continues an image
    `a b c d` to the left with `fill` ("constant"), `a a` ("nearest"), `b a` ("reflect"), `c b`
    ("mirror") or `c d` ("wrap").

    >>> convolve([[1, 2, 3]], [[1, 10]]).tolist()
    [[1.0, 12.0, 23.0, 30.0]]

    For a bank of masks, give the images an axis to broadcast along:

    >>> import numpy as np
    >>> images, bank = np.ones((100, 8, 8)), np.ones((4, 3, 3))
    >>> convolve(images[:, None], bank, "same").shape
    (100, 4, 8, 8)
    """
    return run("convolve", images, masks, mode, boundary, fill, channel_axis, dtype, out, device)


def correlate(
    images: Array,
    masks: Array,
    mode: Mode = "full",
    boundary: Boundary = "constant",
    fill: float = 0,
    *,
    channel_axis: ChannelAxis = ...,
    dtype: DType | None = None,
    out: Array | None = None,
    device: Device | None = None,
) -> Array:
    """As `convolve`, but the masks are not flipped.

    >>> correlate([[1, 2, 3]], [[1, 10]], "valid").tolist()
    [[21.0, 32.0]]
    """
    return run("correlate", images, masks, mode, boundary, fill, channel_axis, dtype, out, device)


def weighted_sum(
    stack: Array,
    weights: Array,
    *,
    channel_axis: ChannelAxis = ...,
    dtype: DType | None = None,
    out: Array | None = None,
    device: Device | None = None,
) -> Array:
    """Add up stack[..., K, H, W] along K with weights[..., K], giving [..., H, W].

    A stack whose K is 1 stands for K equal matrices, and costs K + H·W.

    >>> weighted_sum([[[1, 2]], [[10, 20]]], [3, 0.5]).tolist()
    [[8.0, 16.0]]
    >>> weighted_sum([[[1, 2]]], [1, 2, 3]).tolist()
    [[6.0, 12.0]]
    """
    return run("weighted_sum", stack, weights, channel_axis, dtype, out, device)


def dot(
    a: Array,
    b: Array,
    *,
    dtype: DType | None = None,
    out: Array | None = None,
    device: Device | None = None,
) -> Array:
    """Sum the products of a[..., H, W] and b[..., H, W] over each image, giving [...].

    >>> dot([[1, 2], [3, 4]], [[[1, 0], [0, 1]], [[1, 1], [1, 1]]]).tolist()
    [5.0, 10.0]
    """
    return run("dot", a, b, dtype, out, device)


def match(
    regions: Array,
    templates: Array,
    metric: Metric = "zncc",
    *,
    channel_axis: ChannelAxis = ...,
    dtype: DType | None = None,
    out: Array | None = None,
    device: Device | None = None,
) -> Array:
    """Score each window of regions[..., H, W] against templates[..., h, w].

    The result is [..., H-h+1, W-w+1]. `metric` is the sum of products ("product"), of squared
    differences ("ssd"), of those after removing each side's mean ("zssd") or of absolute
    differences ("sad"), or the zero-mean normalised correlation ("zncc"). That lies in [-1, 1], and
    is 0 for a flat window and NaN for a flat template.

    >>> match([[0, 1, 0], [2, 4, 1]], [[0, 1], [2, 4]], "ssd").tolist()
    [[0.0, 15.0]]
    >>> match([[0, 1, 0], [2, 4, 1]], [[0, 1], [2, 4]]).round(3).tolist()
    [[1.0, 0.169]]
    """
    return run("match", regions, templates, metric, channel_axis, dtype, out, device)


def box_sum(
    images: Array,
    size: Size,
    mode: Mode = "valid",
    boundary: Boundary = "constant",
    fill: float = 0,
    *,
    channel_axis: ChannelAxis = ...,
    dtype: DType | None = None,
    out: Array | None = None,
    device: Device | None = None,
) -> Array:
    """Sum each window of `size` in images[..., H, W]: `convolve` with a mask of ones.

    The cost per output does not grow with the window's area. Integers of up to 32 bits give an
    exact int64 sum, and `fill` must then be whole; only an explicit dtype of int32 may wrap.

    >>> import numpy as np
    >>> box_sum(np.full((2, 3), 200, np.uint8), 2).tolist()
    [[800, 800]]
    """
    return run("box_sum", images, size, mode, boundary, fill, channel_axis, dtype, out, device)


def box_mean(
    images: Array,
    size: Size,
    mode: Mode = "valid",
    boundary: Boundary = "constant",
    fill: float = 0,
    *,
    channel_axis: ChannelAxis = ...,
    dtype: DType | None = None,
    out: Array | None = None,
    device: Device | None = None,
) -> Array:
    """As `box_sum`, but divided by the window's area, in floating point.

    >>> box_mean([[2, 4, 8]], (1, 2), "same", "nearest").tolist()
    [[2.0, 3.0, 6.0]]
    """
    return run("box_mean", images, size, mode, boundary, fill, channel_axis, dtype, out, device)


def gaussian(
    images: Array,
    sigma: PerAxis,
    order: Size = 0,
    boundary: Boundary = "reflect",
    fill: float = 0,
    *,
    channel_axis: ChannelAxis = ...,
    dtype: DType | None = None,
    out: Array | None = None,
    device: Device | None = None,
) -> Array:
    """Smooth images[..., H, W] as `scipy.ndimage.gaussian_filter` does on those two axes.

    `sigma` is in pixels, from 0, which leaves an axis as it is, to 1e6. An `order` of 1 or 2 gives
    that derivative. Both are one number or (rows, columns). The result has the images' size.

    >>> gaussian([[0, 0, 0, 10, 0, 0, 0]], 0.5).round(2).tolist()
    [[0.0, 0.0, 1.06, 7.87, 1.06, 0.0, 0.0]]
    """
    return run("gaussian", images, sigma, order, boundary, fill, channel_axis, dtype, out, device)


def affine_grid(
    matrices: Array,
    shape: Size,
    *,
    dtype: DType | None = None,
    out: Array | None = None,
    device: Device | None = None,
) -> Array:
    """Multiply (x, y, 1) of every pixel by matrices[..., 2, 3] or [..., 3, 3].

    The result is [..., H, W, 2], of the matrices' type. A matrix that is not finite gives NaN. One
    whose third row moves a pixel by 1e-4 is an error, or gives NaN if it is singular or on a GPU.

    >>> affine_grid([[2, 0, 10], [0, 1, 20]], (1, 2)).tolist()
    [[[10.0, 20.0], [12.0, 20.0]]]
    """
    return run("affine_grid", matrices, shape, dtype, out, device)


def remap(
    images: Array,
    points: Array,
    interpolation: Sampling = "linear",
    boundary: Boundary = "constant",
    fill: float = 0,
    *,
    channel_axis: ChannelAxis = ...,
    dtype: DType | None = None,
    out: Array | None = None,
    device: Device | None = None,
) -> Array:
    """Sample images[..., H, W] at points[..., H', W', 2], giving [..., H', W'].

    `interpolation` is "nearest" (the pixel at floor(x + 0.5)), "linear", "cubic" (Keys' kernel with
    a = -0.5) or "spline" (SciPy's order 3), of the image extended as in `convolve`. A NaN point
    gives NaN. With "nearest", `dtype` may be the images' own type, whose values stay exact.

    >>> remap([[0, 100, 200]], [[[0.25, 0], [2.5, 0]]], fill=1000).tolist()
    [[25.0, 600.0]]
    """
    return run(
        "remap", images, points, interpolation, boundary, fill, channel_axis, dtype, out, device
    )


def warp_affine(
    images: Array,
    matrices: Array,
    shape: Size | None = None,
    inverse: bool = False,
    interpolation: Sampling = "linear",
    boundary: Boundary = "constant",
    fill: float = 0,
    *,
    channel_axis: ChannelAxis = ...,
    dtype: DType | None = None,
    out: Array | None = None,
    device: Device | None = None,
) -> Array:
    """Move images[..., H, W] by matrices[..., 2, 3] or [..., 3, 3].

    What was at p appears at matrix·(p, 1), in a result of `shape` (by default the images'). With
    `inverse`, the matrices lead from the result's pixels to the image's, as in
    `remap(images, affine_grid(matrices, shape))`. A matrix that `affine_grid` turns into NaN gives
    NaN here too, as does one that must be inverted and is singular to float64's precision.

    >>> warp_affine([[1, 2, 3]], [[1, 0, 1], [0, 1, 0]]).tolist()
    [[0.0, 1.0, 2.0]]
    """
    return run(
        "warp_affine",
        images,
        matrices,
        shape,
        inverse,
        interpolation,
        boundary,
        fill,
        channel_axis,
        dtype,
        out,
        device,
    )


def warp_perspective(
    images: Array,
    matrices: Array,
    shape: Size | None = None,
    inverse: bool = False,
    interpolation: Sampling = "linear",
    boundary: Boundary = "constant",
    fill: float = 0,
    *,
    channel_axis: ChannelAxis = ...,
    dtype: DType | None = None,
    out: Array | None = None,
    device: Device | None = None,
) -> Array:
    """As `warp_affine`, by homographies[..., 3, 3]: a product (u, v, w) stands for (u / w, v / w).

    A point at infinity takes `fill`, whatever the boundary.

    >>> warp_perspective([[0, 60, 120]], [[1, 0, 0], [0, 1, 0], [1, 0, 1]], inverse=True).tolist()
    [[0.0, 30.0, 40.0]]
    """
    return run(
        "warp_perspective",
        images,
        matrices,
        shape,
        inverse,
        interpolation,
        boundary,
        fill,
        channel_axis,
        dtype,
        out,
        device,
    )


def resize(
    images: Array,
    shape: Size,
    interpolation: Resizing = "linear",
    antialias: bool = True,
    *,
    channel_axis: ChannelAxis = ...,
    dtype: DType | None = None,
    out: Array | None = None,
    device: Device | None = None,
) -> Array:
    """Give images[..., H, W] another `shape`, with their outer edges aligned.

    "linear" and "cubic" are Pillow's. With `antialias` they widen by as much as the image shrinks.
    "area" is the mean over each output pixel, and "nearest" takes the pixel under its centre.

    >>> resize([[0, 4]], (1, 4)).tolist()
    [[0.0, 1.0, 3.0, 4.0]]
    >>> resize([[0, 4, 8, 20]], (1, 2), "area").tolist()
    [[2.0, 14.0]]
    """
    return run("resize", images, shape, interpolation, antialias, channel_axis, dtype, out, device)
