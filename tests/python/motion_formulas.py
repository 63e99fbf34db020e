"""What `locate`, `track` and `points` must return, an item at a time and in float64, and scenes
whose motion is known."""

import os
from pathlib import Path

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

import formulas
from tilewise import Status

SHARED = Path(os.environ.get("TILEWISE_DATA", Path(__file__).parents[3] / "shared/data"))


def shared(name):
    """An image or a stack of the public data sets, which may lie beside the checkout."""
    if not (SHARED / name).exists():
        pytest.skip(f"no {SHARED / name}")
    return pytest.importorskip("skimage.io").imread(SHARED / name)


def texture(rng, shape, blur=1.2):
    """Smooth noise of unit contrast, which repeats at the edges."""
    smooth = ndimage.gaussian_filter(rng.standard_normal(shape), blur, mode="wrap", axes=(-2, -1))
    return smooth / smooth.std()


def shifted(image, shift):
    """The image moved by (x, y), by FFT."""
    return np.fft.ifft2(ndimage.fourier_shift(np.fft.fft2(image), shift[::-1])).real


def seen_through(scene, matrix, shape):
    """The middle of the scene, in an image that `matrix` lays on the plain middle."""
    corner = (np.array(scene.shape) - shape) // 2
    return ndimage.affine_transform(
        scene.astype(float), matrix[::-1, 1::-1], matrix[::-1, 2] + corner, shape, mode="mirror"
    )


def corner_error(found, matrix, shape):
    rows, cols = shape
    corners = [[0, 0, cols - 1, cols - 1], [0, rows - 1, 0, rows - 1], [1, 1, 1, 1]]
    return np.hypot(*((found - matrix) @ corners)).max()


def _quadratic(merits, y, x):
    near = np.pad(merits, 1, "edge")[y : y + 3, x : x + 3]
    slope = np.array([near[1, 2] - near[1, 0], near[2, 1] - near[0, 1]]) / 2
    bend = 2 * near[1, 1] - np.array([near[1, 2] + near[1, 0], near[2, 1] + near[0, 1]])
    if not (bend > 0).all():
        return np.divide(slope, bend, out=np.zeros(2), where=bend > 0)
    twist = (near[0, 2] + near[2, 0] - near[0, 0] - near[2, 2]) / 4
    joint = np.linalg.solve([[bend[0], twist], [twist, bend[1]]], slope)
    return joint if twist**2 < bend.prod() and abs(joint).max() < 1 else slope / bend


def _gauss_newton(region, template, start):
    """Resamples the region at every step, and fits gain and offset beside the shift."""
    free = [axis for axis in (0, 1) if region.shape[1 - axis] > template.shape[1 - axis]]
    taps = np.array([-1, -2, 0, 2, 1]) / 8
    gradients = [ndimage.correlate1d(template, taps, 1 - axis, mode="nearest") for axis in free]
    model = np.stack([*gradients, template - template.mean(), 1 + 0 * template], -1)
    fit = np.linalg.pinv(model.reshape(template.size, -1))
    spline, place = ndimage.spline_filter(region - region.mean(), mode="mirror"), start.copy()
    for _ in range(60):
        points = np.indices(template.shape) + place[::-1, None, None]
        window = ndimage.map_coordinates(spline, points, mode="mirror", prefilter=False)
        *step, gain, _ = fit @ window.ravel()
        place[free] -= 0.5 * np.array(step) / gain
        if np.abs(step).max() < 1e-6 * abs(gain):
            break
    return place if abs(place - start.round()).max() < 1 else start


def _score_of_known_pixels(window, template, metric):
    known = np.isfinite(window + template)
    window, pixels = window[known][None], np.isfinite(template).sum()
    score = formulas.match(window, template[known][None], metric).values.item()
    return score if metric == "zncc" else score * pixels / known.sum()


def _locate_one(region, template, metric, refine):
    region, template = region.astype(float), template.astype(float)
    windows = sliding_window_view(region, template.shape)
    is_flat = np.ptp(windows, axis=(-2, -1)) == 0
    if np.ptp(template) == 0 or is_flat.all():
        return np.nan, np.nan, np.nan, Status.undefined
    if np.isfinite(region.sum() + template.sum()):
        scores = formulas.match(region, template, metric).values.astype(float)
    else:
        scores = [[_score_of_known_pixels(w, template, metric) for w in row] for row in windows]
        scores = np.array(scores, float)
    if metric == "zncc":
        scores[is_flat] = np.nan
    merits = scores if metric == "zncc" else -scores
    y, x = np.unravel_index(np.where(is_flat, -np.inf, merits).argmax(), merits.shape)
    place, last = np.array([x, y], float), np.array(merits.shape[::-1]) - 1
    on_rim = ((last > 0) & ((place == 0) | (place == last))).any()
    if refine != "none" and not on_rim:
        place += _quadratic(merits, y, x)
        if refine == "gradient":
            place = _gauss_newton(region, template, place)
    return *(place - last / 2), scores[y, x], Status.edge if on_rim else Status.ok


def locate(regions, templates, metric="zncc", refine="gradient"):
    """The shifts, scores and statuses, where no peaks tie, and with `ok` for `weak`."""
    one = np.vectorize(
        lambda r, t: np.array(_locate_one(r, t, metric, refine), float),
        signature="(a,b),(c,d)->(e)",
    )
    with np.errstate(all="ignore"):
        found = one(regions, templates)
    return found[..., :2], found[..., 2], found[..., 3]


def outliers(shift):
    """Which vectors of shift[ny, nx, 2] fail the median test, once the gradient is taken off."""

    def median(values):
        known = values[~np.isnan(values[:, 0])]
        return np.median(known, 0) if len(known) else np.zeros(2)

    def change(near):
        return median(
            np.array([*np.diff(near[::2], axis=1).reshape(4, 2), (near[1, 2] - near[1, 0]) / 2])
        )

    padded = np.pad(shift.astype(float), ((1, 1), (1, 1), (0, 0)), constant_values=np.nan)
    down, across = np.mgrid[-1:2, -1:2][..., None]
    fails = np.zeros(shift.shape[:2], bool)
    for y, x in np.ndindex(fails.shape):
        near = padded[y : y + 3, x : x + 3]
        levelled = near - across * change(near) - down * change(near.swapaxes(0, 1))
        others = np.delete(levelled.reshape(9, 2), 4, 0)
        scatter = median(np.hypot(*(others - median(others)).T)[:, None])[0]
        apart = np.hypot(*(near - shift[y, x]).reshape(9, 2).T)
        in_line = np.maximum(apart[:4], apart[:4:-1])
        deviation = np.fmin.reduce([np.hypot(*(shift[y, x] - median(others))), *in_line])
        has_others = not np.isnan(others).all()
        fails[y, x] = has_others and (deviation > 2 * scatter + 0.5 or scatter > 2)
    return fails


def points(centres, shift, shape):
    """For one field without gaps."""
    y, x = np.indices(shape)
    cells = [
        np.interp(pixel, along, np.arange(len(along)))
        for pixel, along in ((y, centres[:, 0, 1]), (x, centres[0, :, 0]))
    ]
    dense = [ndimage.map_coordinates(shift[..., k], cells, float, order=1) for k in (0, 1)]
    return np.stack([x + dense[0], y + dense[1]], -1)
