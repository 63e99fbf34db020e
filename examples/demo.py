"""Runs nine jobs on real images, checks each against NumPy or SciPy, and draws them."""

import argparse
import functools
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage, signal
from skimage import color, data, registration, transform

import tilewise

Array = Any


@dataclass
class Job:
    title: str
    peer: str
    arrays: tuple[Array, ...]
    with_tilewise: Callable[..., Array]  # These two take the arrays.
    with_peer: Callable[..., Array]
    draw: Callable[[Axes, Axes, Array], object]  # Shows the input and the result.
    tolerance: float = 1e-4  # As a share of the largest value.


def filter_bank() -> Job:
    photo = data.camera()
    tiles = photo.reshape(32, 16, 32, 16).swapaxes(1, 2).reshape(-1, 16, 16)
    sobel = np.outer([1, 2, 1], [1, 0, -1]) / 8
    laplace = [[0, 0.25, 0], [0.25, -1, 0.25], [0, 0.25, 0]]
    masks = np.array([np.full((3, 3), 1 / 9), sobel, sobel.T, laplace], np.float32)

    def draw(before: Axes, after: Axes, result: Array) -> None:
        before.imshow(photo, cmap="gray")
        images = result.reshape(32, 32, 4, 16, 16).transpose(2, 0, 3, 1, 4).reshape(4, 512, 512)
        smooth, (across, down, curvature) = images[0], 128 + 4 * images[1:]
        after.imshow(np.block([[smooth, across], [down, curvature]]), cmap="gray", clim=(0, 255))

    return Job(
        "convolve: 1,024 tiles, 4 masks",
        "SciPy",
        (tiles, masks),
        lambda x, k: tilewise.convolve(x[:, None], k, mode="same", boundary="reflect"),
        lambda x, k: np.array([[signal.convolve2d(a, b, "same", "symm") for b in k] for a in x]),
        draw,
    )


def stack_of_patches() -> Job:
    sky = color.rgb2gray(data.hubble_deep_field()).astype(np.float32)
    patches = sliding_window_view(sky, (25, 20))
    centres = patches[..., 12, 10]
    is_peak = centres == ndimage.maximum_filter(centres, 3)
    stack = patches[is_peak][:40_000]
    weights = stack[:, 12, 10] ** 2
    weights /= weights.sum()

    def draw(before: Axes, after: Axes, result: Array) -> None:
        before.imshow(sky[:, : len(sky)], cmap="gray")
        after.imshow(result, cmap="magma")

    return Job(
        f"weighted_sum: {len(stack):,} peaks",
        "NumPy",
        (stack, weights),
        tilewise.weighted_sum,
        lambda x, w: np.tensordot(w, x, 1),
        draw,
    )


def template_matching() -> Job:
    ground = data.gravel()[:256, :256].astype(np.float64)
    turned = ndimage.rotate(ground, 1.3, reshape=False, mode="reflect")
    y, x = (axis.ravel() for axis in np.mgrid[12:230:23, 20:230:49])  # 50 corners.
    templates = sliding_window_view(ground, (20, 20))[y, x]
    regions = sliding_window_view(turned, (26, 26))[y - 3, x - 3]

    def with_numpy(regions: Array, templates: Array) -> Array:
        def normalised(patches: Array) -> Array:
            centred = patches - patches.mean((-2, -1), keepdims=True)
            return centred / np.linalg.norm(centred, axis=(-2, -1), keepdims=True)

        windows = sliding_window_view(regions, (20, 20), axis=(1, 2))
        return np.einsum("nyxij,nij->nyx", normalised(windows), normalised(templates))

    def draw(before: Axes, after: Axes, scores: Array) -> None:
        dy, dx = np.array(np.divmod(scores.reshape(50, -1).argmax(1), 7)) - 3
        before.imshow(ground, cmap="gray")
        after.imshow(turned, cmap="gray", alpha=0.45)
        after.quiver(x + 10, y + 10, dx, dy, color="crimson", angles="xy", scale=36, width=0.008)

    return Job(
        "match: 50 patches, 49 shifts",
        "NumPy",
        (regions, templates),
        tilewise.match,
        with_numpy,
        draw,
    )


def local_threshold() -> Job:
    page, size = data.page().astype(np.int32), 25

    def with_numpy(image: Array) -> Array:
        padded = np.pad(image, size // 2, "symmetric")
        table = np.pad(padded.cumsum(0).cumsum(1), (1, 0))
        strips = table[size:] - table[:-size]
        return strips[:, size:] - strips[:, :-size]

    def draw(before: Axes, after: Axes, sums: Array) -> None:
        before.imshow(page[:, : len(page)], cmap="gray")
        after.imshow((page > 0.85 * sums / size**2)[:, : len(page)], cmap="gray")

    return Job(
        "box_sum: a local threshold",
        "NumPy",
        (page,),
        lambda image: tilewise.box_sum(image, size, mode="same", boundary="reflect"),
        with_numpy,
        draw,
        tolerance=0,
    )


def turned_photo() -> Job:
    photo = data.astronaut()
    cos, sin, centre = 1.2 * np.cos(0.5), 1.2 * np.sin(0.5), 255.5
    turn = np.array([[cos, -sin], [sin, cos]])
    matrix = np.column_stack([turn, centre - turn @ [centre, centre]]).astype(np.float32)

    def with_scipy(channels: Array, matrix: Array) -> Array:
        y, x = np.indices(channels.shape[1:])
        points = np.tensordot(matrix, [x, y, np.ones_like(x)], 1)[::-1]
        options = {"output": np.float64, "order": 1, "mode": "grid-constant"}
        return np.array([ndimage.map_coordinates(c, points, **options) for c in channels])

    def draw(before: Axes, after: Axes, channels: Array) -> None:
        before.imshow(photo)
        after.imshow(np.moveaxis(channels, 0, -1).round().astype(np.uint8))

    return Job(
        "affine_grid and remap",
        "SciPy",
        (np.moveaxis(photo, -1, 0).copy(), matrix),
        lambda x, m: tilewise.remap(x, tilewise.affine_grid(m, x.shape[1:])),
        with_scipy,
        draw,
        tolerance=1e-3,  # The grid is rounded to float32.
    )


def defocused_sky() -> Job:
    sky = color.rgb2gray(data.hubble_deep_field())[:800, :800].astype(np.float32) ** 4
    radius = np.hypot(*np.ogrid[-31:32, -31:32])
    pupil = ((radius > 12) & (radius < 31)).astype(np.float32)

    def draw(before: Axes, after: Axes, result: Array) -> None:
        before.imshow(sky**0.25, cmap="gray")
        after.imshow(np.sqrt(result), cmap="magma")  # No output is negative.

    return Job(
        "convolve: a pupil of 63×63",
        "SciPy's FFT",
        (sky, pupil),
        lambda x, k: tilewise.convolve(x, k, "same"),
        lambda x, k: signal.fftconvolve(x, k, "same"),
        draw,
    )


def photo_in_perspective() -> Job:
    photo = np.ascontiguousarray(data.coffee()[:, 100:500])
    matrix = np.array([[1.3, 0.5, -90], [0, 2, -60], [0, 0.002, 1]])

    def with_skimage(photo: Array, matrix: Array) -> Array:
        return transform.warp(photo, matrix, clip=False, preserve_range=True).round()

    def draw(before: Axes, after: Axes, result: Array) -> None:
        before.imshow(photo)
        after.imshow(result)

    return Job(
        "warp_perspective: RGB bytes",
        "scikit-image",
        (photo, matrix),
        lambda x, m: tilewise.warp_perspective(x, m, inverse=True, channel_axis=-1, dtype="uint8"),
        with_skimage,
        draw,
        tolerance=1 / 250,  # A tie may round either way.
    )


def stacked_movie() -> Job:
    rng = np.random.default_rng(0)
    corners = rng.integers(100, 130, (21, 2))
    frames = sliding_window_view(data.camera(), (256, 256))[tuple(corners.T)]
    movie = rng.poisson(frames / 40).astype(np.float32)
    inner = np.s_[30:-30, 30:-30]  # What every frame shows.

    def with_skimage(movie: Array) -> Array:
        middle = movie[len(movie) // 2]
        find = functools.partial(registration.phase_cross_correlation, normalization=None)
        shifts = [find(middle, frame)[0].astype(int) for frame in movie]
        return np.mean([np.roll(f, s, (0, 1)) for f, s in zip(movie, shifts, strict=True)], 0)[
            inner
        ]

    def draw(before: Axes, after: Axes, mean: Array) -> None:
        before.imshow(movie[len(movie) // 2][inner], cmap="gray")
        after.imshow(mean, cmap="gray")

    return Job(
        "align and stack: 21 faint frames",
        "skimage, whole pixels",
        (movie,),
        lambda x: tilewise.stack(x, tilewise.align(x), interpolation="nearest")[inner],
        with_skimage,
        draw,
        tolerance=0.2,  # Noise moves some of scikit-image's peaks by a pixel.
    )


def tracked_field() -> Job:
    ground = data.gravel()[:320, :320].astype(np.float32)
    y, x = np.indices(ground.shape) - 159.5
    swirl = 0.1 * np.exp(-(x**2 + y**2) / 100**2)
    stirred = ndimage.map_coordinates(ground, [159.5 + y - swirl * x, 159.5 + x + swirl * y])

    def with_scipy(image: Array, reference: Array) -> Array:
        regions = sliding_window_view(image, (50, 50))[::16, ::16]
        windows = sliding_window_view(reference[9:-9, 9:-9], (32, 32))[::16, ::16]
        centred = windows - windows.mean((2, 3), keepdims=True)
        products = signal.fftconvolve(regions, centred[..., ::-1, ::-1], "valid", (2, 3))
        means, squares = (
            ndimage.uniform_filter(regions**k, 32, float, axes=(2, 3))[..., 16:-15, 16:-15]
            for k in (1, 2)
        )
        best = (products / np.sqrt(squares - means**2)).reshape(*windows.shape[:2], -1).argmax(-1)
        return np.stack([best % 19, best // 19], -1) - 9

    def draw(before: Axes, after: Axes, shift: Array) -> None:
        centres = 24.5 + 16 * np.arange(len(shift))
        before.imshow(ground, cmap="gray")
        after.imshow(stirred, cmap="gray", alpha=0.45)
        after.quiver(centres, centres, *np.moveaxis(shift, -1, 0), color="crimson", angles="xy")

    return Job(
        "track: a swirl, 289 windows",
        "SciPy in whole pixels",
        (stirred, ground),
        lambda image, reference: tilewise.track(image, reference).shift,
        with_scipy,
        draw,
        tolerance=0.25,  # SciPy's shifts are whole pixels, of up to 4.
    )


def timed(call: Callable[[], Array]) -> tuple[Array, float]:
    """The result, and the best time of three in milliseconds: the first call may compile."""
    times = []
    for _ in range(3):
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return result, 1e3 * min(times)


def run_on_gpu(job: Job) -> tuple[Array, float]:
    import cupy

    arrays = [cupy.asarray(array) for array in job.arrays]

    def call() -> Array:
        result = job.with_tilewise(*arrays)
        cupy.cuda.get_current_stream().synchronize()
        return result

    result, milliseconds = timed(call)
    return result.get(), milliseconds


def run_on_cpu(job: Job) -> tuple[Array, float]:
    return timed(lambda: job.with_tilewise(*job.arrays))


def show(job: Job, result: Array, milliseconds: float, before: Axes, after: Axes) -> None:
    expected, peer_milliseconds = timed(lambda: job.with_peer(*job.arrays))
    error = np.abs(result - expected).max() / np.abs(expected).max()
    if not error <= job.tolerance:
        sys.exit(f"{job.title}: the result differs from {job.peer}'s by {error:.1e}")
    times = f"tilewise {milliseconds:6.3f} ms, {job.peer} {peer_milliseconds:6.2f} ms"
    print(f"{job.title:<34}{times}, relative difference {error:.0e}")
    job.draw(before, after, result)
    before.set_title(job.title, fontsize=10)
    after.set_title(" ".join(times.split()).replace(", ", "\n"), fontsize=9)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", default="demo.png", help="default: %(default)s")
    output = parser.parse_args().output

    info = tilewise.info()
    run = run_on_gpu if info.gpus else run_on_cpu
    cpu = f"the CPU ({info.simd_target}, {info.threads} threads)"
    print(f"tilewise {info.version} on {info.gpus[0].name if info.gpus else cpu}")

    jobs = [
        filter_bank(),
        stack_of_patches(),
        template_matching(),
        local_threshold(),
        turned_photo(),
        defocused_sky(),
        photo_in_perspective(),
        stacked_movie(),
        tracked_field(),
    ]
    # All of tilewise's calls come first: after NumPy's, BLAS threads spin on the cores for a while.
    outcomes = [run(job) for job in jobs]
    figure = Figure(figsize=(16.5, 9.6), layout="constrained")
    panels = figure.subplots(3, 6, subplot_kw={"xticks": [], "yticks": []})
    for job, outcome, pair in zip(jobs, outcomes, panels.reshape(-1, 2), strict=True):
        show(job, *outcome, *pair)
    figure.savefig(output, dpi=110)
    print(f"Saved {output}")


if __name__ == "__main__":
    main()
