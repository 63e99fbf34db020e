"""Particle image velocimetry in two passes. Without files it makes a vortex of its own.

Shear smears the first pass's large windows. The second pass undoes the motion found so far, and
measures what is left with windows half the size.
"""

import argparse
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy import ndimage
from skimage import io

import tilewise

Array = Any


def made_up(side: int = 384) -> tuple[Array, Array]:
    rng = np.random.default_rng(0)
    second = ndimage.gaussian_filter(1000.0 * (rng.random((side, side)) < 0.06), 1)
    y, x = np.indices(second.shape)
    swirl = 0.14 * np.exp(-((np.hypot(x - side / 2, y - side / 2) / 100) ** 2))
    moved_to = [y + swirl * (x - side / 2), x - swirl * (y - side / 2)]
    return rng.normal(ndimage.map_coordinates(second, moved_to), 3), rng.normal(second, 3)


def two_passes(first: Array, second: Array, window: int, search: int) -> tuple[Array, Array]:
    """Centres and shifts, which are NaN where the second pass failed."""
    points = tilewise.track(second, first, window, search).points(first.shape)
    undone = tilewise.remap(second, points, "cubic", "nearest")
    rest = tilewise.track(undone, first, window // 2, 2)
    # Each window lies at centre + shift in `undone`, and `points` leads from there into `second`.
    arrived = tilewise.remap(np.moveaxis(points, -1, 0), rest.centres + rest.shift)
    return rest.centres, np.moveaxis(arrived, 0, -1) - rest.centres


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", help="the first image and the second")
    parser.add_argument("--window", type=int, default=32, help="of the first pass (%(default)s)")
    parser.add_argument("--search", type=int, default=8, help="the largest shift (%(default)s)")
    parser.add_argument("-o", "--output", default="piv.png", help="default: %(default)s")
    options = parser.parse_args()
    if len(options.files) not in (0, 2):
        parser.error("give two files or none")
    first, second = [io.imread(name, as_gray=True) for name in options.files] or made_up()

    centres, shift = two_passes(first, second, options.window, options.search)
    speed = np.linalg.norm(shift, axis=-1)
    print(f"{np.isfinite(speed).mean():.0%} of {speed.size} vectors are good;", end=" ")
    print(f"the longest is {np.nanmax(speed):.2f} pixels")

    figure = Figure(figsize=(8, 7), layout="constrained")
    axes = figure.subplots()
    axes.imshow(first, cmap="gray_r", alpha=0.3)
    arrows = axes.quiver(*centres.T, *shift.T, speed.T, angles="xy")
    figure.colorbar(arrows, label="pixels a frame")
    figure.savefig(options.output)


if __name__ == "__main__":
    main()
