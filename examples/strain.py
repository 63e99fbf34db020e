"""Digital image correlation: the strain around a hole in a plate that is pulled along x.

Without files it makes a speckled plate of its own. The hole is dark, and is masked.
"""

import argparse
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy import ndimage
from skimage import io

import tilewise

Array = Any


def made_up(side: int = 400, radius: float = 50, strain: float = 0.01) -> tuple[Array, Array]:
    """Kirsch's solution for a thin plate with a Poisson's ratio of 0.3."""
    rng = np.random.default_rng(0)
    y, x = np.indices((side, side)) - (side - 1) / 2
    angle, near = np.arctan2(y, x), radius / np.maximum(np.hypot(x, y), radius)
    kappa = 2.7 / 1.3
    u = ((kappa + 1) * (1 / near + 2 * near)) * np.cos(angle)
    v = ((kappa - 3) / near + 2 * (1 - kappa) * near) * np.sin(angle)
    rim = 2 * (near - near**3)
    scale = strain * radius * 1.3 / 4
    moved_to = y + scale * (v + rim * np.sin(3 * angle)), x + scale * (u + rim * np.cos(3 * angle))
    paint = 140 + 90 * np.tanh(6 * ndimage.gaussian_filter(rng.standard_normal(x.shape), 1.4))
    unloaded = ndimage.map_coordinates(paint, np.array(moved_to) + (side - 1) / 2, mode="mirror")
    before, after = (rng.normal(np.where(near < 1, each, 10), 1.5) for each in (unloaded, paint))
    return before, after


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", help="the plate before it is loaded, and after")
    parser.add_argument("--window", type=int, default=24, help="its side (%(default)s)")
    parser.add_argument(
        "--dark", type=float, default=0.2, help="the hole, of the mean (%(default)s)"
    )
    parser.add_argument("-o", "--output", default="strain.png", help="default: %(default)s")
    options = parser.parse_args()
    if len(options.files) not in (0, 2):
        parser.error("give two files or none")
    before, after = [io.imread(name, as_gray=True) for name in options.files] or made_up()

    plate = ~ndimage.binary_opening(before < options.dark * before.mean(), iterations=4)
    field = tilewise.track(after, before, options.window, step=4, mask=plate)
    along = field.strain[..., 0, 0]
    print(f"{np.isfinite(along).mean():.0%} of {along.size} vectors are good;", end=" ")
    print(f"the strain is {np.nanmax(along):.4f} at most and {np.nanmedian(along):.4f} typically")

    figure = Figure(figsize=(8, 7), layout="constrained")
    axes = figure.subplots()
    axes.imshow(before, cmap="gray")
    colours = axes.pcolormesh(*np.moveaxis(field.centres, -1, 0), along, alpha=0.85)
    figure.colorbar(colours, label="strain along x")
    figure.savefig(options.output)


if __name__ == "__main__":
    main()
