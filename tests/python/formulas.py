"""What each operation must return, written as directly as NumPy allows.

A formula has its operation's name and arguments, and returns an `Expected`. It computes in a type
wider than the result's, so that its own rounding does not count.
"""

import functools
import itertools
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

MODES = ["full", "same", "valid"]
METRICS = ["product", "ssd", "zssd", "sad", "zncc"]
INTERPOLATIONS = ["nearest", "linear", "cubic"]
PAD_MODES = {
    "constant": "constant",
    "nearest": "edge",
    "reflect": "symmetric",
    "mirror": "reflect",
    "wrap": "wrap",
}
BOUNDARIES = list(PAD_MODES)


class Expected(NamedTuple):
    values: np.ndarray
    tolerance: np.ndarray  # Infinite where a finite value may be anything.
    dtype: np.dtype


def _without_inf(value):
    is_real = isinstance(value, float | np.ndarray) and np.asarray(value).dtype.kind == "f"
    return np.where(np.isinf(value), 1, value).astype(np.asarray(value).dtype) if is_real else value


def assert_right(result, operation, *arguments, **options):
    with np.errstate(all="ignore"):
        formula = as_picture(globals()[operation.__name__])
        values, tolerance, dtype = formula(*arguments, **options)
        assert (result.shape, result.dtype) == (values.shape, dtype)
        right = np.where(
            np.isfinite(values),
            (abs(result - values) <= tolerance) | np.isinf(tolerance),
            np.where(np.isnan(values), np.isnan(result), result == values),
        )
        if not right.all():
            # An output that an Inf reaches, and no NaN, may be NaN. Where infinities would cancel,
            # it may also be one of them, since a mask's weights can be added first.
            finite = {name: _without_inf(value) for name, value in options.items()}
            by_inf = ~np.isfinite(values)
            by_inf &= np.isfinite(formula(*map(_without_inf, arguments), **finite).values)
            right |= by_inf & (np.isnan(result) | (np.isnan(values) & np.isinf(result)))
    if not right.all():
        at = tuple(map(int, np.argwhere(~right)[0]))
        allowed = np.broadcast_to(tolerance, values.shape)[at]
        raise AssertionError(
            f"{operation.__name__}: {(~right).sum()} of {right.size} elements are wrong, first "
            f"{at} of {result.shape}: {result[at]}, not {values[at]} ± {allowed:.3g}"
        )


def as_picture(formula):
    """The formula with `channel_axis`, and with results that are rounded to a narrow type."""

    def with_keywords(images, *others, channel_axis=None, dtype=None, **options):
        if dtype is not None and (np.dtype(dtype).itemsize == 2 or np.dtype(dtype) == "u1"):
            wide = with_keywords(images, *others, channel_axis=channel_axis, **options)
            return _rounded(wide, np.dtype(dtype))
        if channel_axis is None:
            return formula(images, *others, dtype=dtype, **options)
        each = [
            formula(x, *others, dtype=dtype, **options)
            for x in np.moveaxis(images, channel_axis, 0)
        ]
        axis = channel_axis % images.ndim - images.ndim
        axis += formula is weighted_sum and axis < -3
        parts = zip(*(np.broadcast_arrays(*one[:2]) for one in each), strict=True)
        return Expected(*(np.stack(part, axis) for part in parts), each[0].dtype)

    return with_keywords


def _rounded(expected, dtype):
    """Anything between the roundings of the least and the greatest value that are allowed."""
    values, tolerance = (np.asarray(part, np.float64) for part in expected[:2])
    tolerance = np.where(np.isfinite(values), tolerance, 0)

    def narrowed(x):
        if dtype.kind == "f":
            return x.astype(dtype).astype(np.float64)
        return np.clip(np.rint(np.nan_to_num(x)), np.iinfo(dtype).min, np.iinfo(dtype).max)

    low, high = narrowed(values - tolerance), narrowed(values + tolerance)
    is_free = np.isinf(high - low)
    return Expected(np.where(is_free, 0, (low + high) / 2), (high - low) / 2, dtype)


def result_type(dtype, *images):
    wide = any(x.itemsize >= 4 and x.dtype.char != "f" for x in map(np.asarray, images))
    return np.dtype(dtype or (np.float64 if wide else np.float32))


def widened(dtype, *arrays):
    return [np.asarray(a).astype(np.float64 if dtype == "f4" else np.longdouble) for a in arrays]


def round_off(dtype):
    return float(np.finfo(dtype).eps) / 2


def sum_of(count, total, magnitude, dtype):
    """A sum of `count` terms whose absolute values add up to `magnitude`."""
    return Expected(total, (min(count, 256) + 8) * round_off(dtype) * magnitude, dtype)


def pair(size):
    return tuple(size) if np.ndim(size) else (size, size)


def padded(images, window, mode, boundary, fill):
    """The images, extended so that every window inside them is an output of `mode`."""
    margins = {
        "full": lambda k: (k - 1, k - 1),
        "same": lambda k: (k - 1 - (k - 1) // 2, (k - 1) // 2),
        "valid": lambda k: (0, 0),
    }[mode]
    widths = [(0, 0)] * (images.ndim - 2) + [margins(k) for k in window]
    fills = {"constant_values": fill} if boundary == "constant" else {}
    return np.pad(images, widths, PAD_MODES[boundary], **fills)


def products(images, masks):
    windows = sliding_window_view(images, masks.shape[-2:], axis=(-2, -1))
    return np.einsum("...yxij,...ij->...yx", windows, masks)


def correlate(images, masks, mode="full", boundary="constant", fill=0, dtype=None):
    dtype = result_type(dtype, images)
    x, k = widened(dtype, images, masks)
    x = padded(x, k.shape[-2:], mode, boundary, fill)
    return sum_of(k.shape[-2] * k.shape[-1], products(x, k), products(abs(x), abs(k)), dtype)


def convolve(images, masks, *options, **keywords):
    return correlate(images, np.asarray(masks)[..., ::-1, ::-1], *options, **keywords)


def bell(sigma, order):
    """The weights along one axis, in float64, for a correlation."""
    if sigma == 0:
        return np.ones(1)
    x = np.arange(-int(4 * sigma + 0.5), int(4 * sigma + 0.5) + 1.0)
    weights = np.exp(-0.5 / sigma**2 * x**2)
    return weights / weights.sum() * [1, x / sigma**2, (x**2 / sigma**2 - 1) / sigma**2][order]


def gaussian(images, sigma, order=0, boundary="reflect", fill=0, dtype=None):
    dtype = result_type(dtype, images)
    down, along = widened(dtype, *map(bell, pair(sigma), pair(order)))
    (total,) = widened(dtype, images)
    magnitude = abs(total)
    for k in down[:, None], along[None]:
        total = products(padded(total, k.shape, "same", boundary, fill), k)
        magnitude = products(padded(magnitude, k.shape, "same", boundary, abs(fill)), abs(k))
    return sum_of(len(down) * len(along), total, magnitude, dtype)


def weighted_sum(stack, weights, dtype=None):
    dtype = result_type(dtype, stack)
    x, w = widened(dtype, stack, weights)
    sums = [np.einsum("...kyx,...k->...yx", a, b) for a, b in ((x, w), (abs(x), abs(w)))]
    return sum_of(w.shape[-1], *sums, dtype)


def dot(a, b, dtype=None):
    dtype = result_type(dtype, a, b)
    a, b = widened(dtype, a, b)
    sums = [np.asarray(np.einsum("...yx,...yx", p, q)) for p, q in ((a, b), (abs(a), abs(b)))]
    return sum_of(a.shape[-2] * a.shape[-1], *sums, dtype)


def match(regions, templates, metric="zncc", dtype=None):
    dtype = result_type(dtype, regions, templates)
    regions, templates = widened(dtype, regions, templates)
    windows = sliding_window_view(regions, templates.shape[-2:], axis=(-2, -1))
    # A row of outputs at a time bounds the memory.
    rows = [
        _scores(windows[..., y, :, :, :], templates[..., None, :, :], metric, dtype)
        for y in range(windows.shape[-4])
    ]
    return Expected(*(np.stack([row[part] for row in rows], -2) for part in (0, 1)), dtype)


def _scores(r, t, metric, dtype):
    def total(terms):
        return terms.sum((-2, -1))

    count = t.shape[-2] * t.shape[-1]
    if metric in ("product", "ssd", "sad"):
        terms = r * t if metric == "product" else abs(r - t) ** (2 if metric == "ssd" else 1)
        return sum_of(count, total(terms), total(abs(terms)), dtype)

    # Without its first pixel a flat side is exactly zero, which its mean alone would not ensure.
    r, t = (side - side[..., :1, :1] for side in (r, t))
    r, t = (side - side.mean((-2, -1), keepdims=True) for side in (r, t))
    accuracy = 1e-4 if dtype == "f4" else 1e-11
    if metric == "zssd":
        return total((r - t) ** 2), accuracy * (total(r * r) + total(t * t))
    window = np.where((r == 0).all((-2, -1)), 1, total(r * r))  # A flat one scores 0.
    scores = total(r * t) / np.sqrt(window * total(t * t))
    return scores, np.full(scores.shape, accuracy)


def _window_sums(images, window):
    for axis, size in zip((-2, -1), window, strict=True):
        images = sliding_window_view(images, size, axis).sum(-1)
    return images


def box_sum(images, size, mode="valid", boundary="constant", fill=0, dtype=None):
    images, window = np.asarray(images), pair(size)
    exact = images.dtype.kind in "biu" and images.itemsize <= 4
    dtype = np.dtype(dtype or np.int64) if exact else result_type(dtype, images)
    if dtype.kind == "i":
        sums = _window_sums(padded(images.astype(np.int64), window, mode, boundary, fill), window)
        return Expected(sums.astype(dtype), np.array(0), dtype)
    x = padded(*widened(dtype, images), window, mode, boundary, fill)
    sums = _window_sums(x, window), _window_sums(abs(x), window)
    return sum_of(window[0] * window[1], *sums, dtype)


def box_mean(images, size, mode="valid", boundary="constant", fill=0, dtype=None):
    sums, tolerance, dtype = box_sum(images, size, mode, boundary, fill, result_type(dtype, images))
    area = np.prod(pair(size))
    return Expected(sums / area, tolerance / area, dtype)


def _affine(matrices):
    """The first two rows, or NaN for a matrix that is no finite affine map."""
    m = np.asarray(matrices).astype(np.longdouble)
    good = np.isfinite(m).all((-2, -1)) & (abs(m[..., 2:, :] - (0, 0, 1)) < 1e-12).all((-2, -1))
    return np.where(good[..., None, None], m[..., :2, :], np.nan)


def _inverse(m):
    (a, b, x), (c, d, y) = np.moveaxis(m, (-2, -1), (0, 1))
    determinant = np.where(abs(a * d - b * c) < 2**-51 * abs(b * c), 0, a * d - b * c)
    inverse = np.array([[d, -b, b * y - d * x], [-c, a, c * x - a * y]]) / determinant
    return _affine(np.moveaxis(inverse, (0, 1), (-2, -1)))


def _grid(m, shape):
    y, x = np.indices(pair(shape), m.dtype)
    return np.einsum("...ij,yxj->...yxi", m, np.stack([x, y, np.ones_like(x)], -1))


def affine_grid(matrices, shape, dtype=None):
    dtype = result_type(dtype, matrices)
    (m,) = widened(dtype, _affine(matrices))
    return sum_of(3, _grid(m, shape), _grid(abs(m), shape), dtype)


def _keys(d):
    return np.where(d < 1, (1 - d) * (1 + d - 1.5 * d * d), -0.5 * (d - 1) * (2 - d) ** 2)


def _taps(positions, size, interpolation, boundary):
    """Pairs of a weight and a pixel's index, in which -1 stands for the fill."""
    if boundary in ("constant", "nearest"):
        positions = np.clip(positions, -4, size + 4)
    first = np.floor(positions + (0.5 if interpolation == "nearest" else 0))
    reach = int(np.nanmax(abs(first), initial=0)) + 3
    fills = {"constant_values": -1} if boundary == "constant" else {}
    extended = np.pad(np.arange(size), reach, PAD_MODES[boundary], **fills)
    for step in {"nearest": [0], "linear": [0, 1], "cubic": [-1, 0, 1, 2]}[interpolation]:
        d = abs(positions - (first + step))
        if interpolation == "cubic":
            weight = _keys(d)
        else:
            weight = 1 - d if interpolation == "linear" else 1 + 0 * d
        yield weight, extended[np.nan_to_num(first).astype(int) + step + reach]


def _cubed(x):
    return np.maximum(x, 0) * x * x


@functools.cache
def _prefilter(pixels):
    return np.linalg.inv((4 * np.eye(pixels) + np.eye(pixels, k=1) + np.eye(pixels, k=-1)) / 6)


def _spline(images, points, boundary, fill, dtype):
    """The spline of an image that is extended until the rest cannot matter."""
    margin = 80
    fills = {"constant_values": fill} if boundary == "constant" else {}
    x = np.pad(
        images, [(0, 0)] * (images.ndim - 2) + [(margin,) * 2] * 2, PAD_MODES[boundary], **fills
    )
    down, across = map(_prefilter, x.shape[-2:])
    assert (
        abs(points - np.clip(points, 0, np.array(images.shape[:-3:-1]) - 1)) < margin - 35
    ).all()
    x, points = x.astype(np.float64), points.astype(np.float64)
    distances = [abs(points[..., i, None] + margin - np.arange(x.shape[-1 - i])) for i in (0, 1)]
    wx, wy = (_cubed(2 - d) / 6 - _cubed(1 - d) * 2 / 3 for d in distances)
    total = ((wy @ (down @ x @ across)[..., None, :, :]) * wx).sum(-1)
    return sum_of(256, total, abs(x).max(), dtype)


def remap(images, points, interpolation="linear", boundary="constant", fill=0, dtype=None):
    dtype = result_type(dtype, images)
    if interpolation == "spline":
        return _spline(*widened(dtype, images, points), boundary, fill, dtype)
    images, points = widened(dtype, images, points)
    rows, cols = images.shape[-2:]
    framed = np.pad(images, [(0, 0)] * (images.ndim - 2) + [(0, 1)] * 2, constant_values=fill)
    items = [index[..., None, None] for index in np.indices(images.shape[:-2], sparse=True)]
    across = list(_taps(points[..., 0], cols, interpolation, boundary))
    down = list(_taps(points[..., 1], rows, interpolation, boundary))
    total = largest = 0
    for (wy, y), (wx, x) in itertools.product(down, across):
        pixels = np.where(wy * wx == 0, 0, framed[(*items, y, x)])
        total = total + wy * wx * pixels
        largest = np.maximum(largest, abs(pixels))
    # A small weight is the difference of larger numbers, so its error is not small in proportion.
    return sum_of(len(down) * len(across), total, largest, dtype)


def warp_affine(images, matrices, shape=None, inverse=False, *options, **keywords):
    dtype = result_type(keywords.get("dtype"), images)
    (m,) = widened(dtype, _affine(matrices) if inverse else _inverse(_affine(matrices)))
    points = _grid(m, np.shape(images)[-2:] if shape is None else shape)
    return _warped(images, points, *options, **keywords)


def warp_perspective(images, matrices, shape=None, inverse=False, *options, **keywords):
    m = np.asarray(matrices, np.float64)
    products = _grid(
        m if inverse else np.linalg.inv(m), np.shape(images)[-2:] if shape is None else shape
    )
    return _warped(images, products[..., :2] / products[..., 2:], *options, **keywords)


def _warped(images, points, *options, **keywords):
    values, tolerance, dtype = remap(images, points, *options, **keywords)

    # Positions may be off by this much, and so each value by what that changes.
    slack = 1e-4 if dtype == "f4" else 1e-10
    change = 0
    for offset in itertools.product((-slack, slack), repeat=2):
        nearby = remap(images, points + offset, *options, **keywords).values
        undecided = np.isfinite(nearby) != np.isfinite(values)
        change = np.maximum(
            change, np.where(undecided, np.inf, np.nan_to_num(abs(nearby - values)))
        )
    free = np.isinf(change)
    return Expected(np.where(free, 0, values), np.where(free, np.inf, tolerance + change), dtype)


def _resizing(pixels, outputs, interpolation, antialias):
    """The weights [outputs, pixels] along one axis."""
    i, x = np.ogrid[:outputs, :pixels]
    if interpolation == "nearest":
        return 1.0 * (x == (2 * i + 1) * pixels // (2 * outputs))
    width = max(pixels, outputs) if antialias else outputs
    d = abs((2 * x + 1) * outputs - (2 * i + 1) * pixels) / np.longdouble(2 * width)
    if interpolation == "area":
        weights = np.minimum((x + 1) * outputs, (i + 1) * pixels) - np.maximum(
            x * outputs, i * pixels
        )
        weights = np.maximum(weights, 0).astype(np.longdouble)
    elif interpolation == "linear":
        weights = np.maximum(1 - d, 0)
    else:
        weights = np.where(d < 2, _keys(d), 0)
    return weights / weights.sum(1, keepdims=True)


def resize(images, shape, interpolation="linear", antialias=True, dtype=None):
    dtype = result_type(dtype, images)
    sides = zip(np.shape(images)[-2:], pair(shape), strict=True)
    x, down, across = widened(
        dtype, images, *(_resizing(*n, interpolation, antialias) for n in sides)
    )
    is_spoilt = abs(down) @ ~np.isfinite(x) @ abs(across).T > 0
    x = np.where(np.isfinite(x), x, 0)
    total = np.where(is_spoilt, np.nan, down @ x @ across.T)
    taps = (down != 0).sum(1).max() + (across != 0).sum(1).max()
    return sum_of(taps, total, abs(down) @ abs(x) @ abs(across).T, dtype)
