"""Particle image velocimetry. Without files it makes a vortex of its own."""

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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", help="the first image and the second")
    parser.add_argument("--window", type=int, default=16, help="its side (%(default)s)")
    parser.add_argument("--search", type=int, default=32, help="the largest shift (%(default)s)")
    parser.add_argument("-o", "--output", default="piv.png", help="default: %(default)s")
    options = parser.parse_args()
    if len(options.files) not in (0, 2):
        parser.error("give two files or none")
    first, second = [io.imread(name, as_gray=True) for name in options.files] or made_up()

    field = tilewise.track(second, first, options.window, options.search)
    speed = np.linalg.norm(field.shift, axis=-1)
    print(f"{np.isfinite(speed).mean():.0%} of {speed.size} vectors are good;", end=" ")
    print(f"the longest is {np.nanmax(speed):.2f} pixels")

    figure = Figure(figsize=(8, 7), layout="constrained")
    axes = figure.subplots()
    x, y = np.moveaxis(field.centres, -1, 0)
    most = np.nanmax(abs(field.vorticity))
    colours = axes.pcolormesh(x, y, field.vorticity, cmap="RdBu_r", vmin=-most, vmax=most)
    axes.quiver(x, y, *np.moveaxis(field.shift, -1, 0), angles="xy")
    axes.set(aspect="equal", ylim=(len(first), 0))
    figure.colorbar(colours, label="vorticity, clockwise, in radians a frame")
    figure.savefig(options.output)


if __name__ == "__main__":
    main()
