"""Aligns frames with the first and averages them. Without files it shakes a noisy photograph."""

import argparse
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy import ndimage
from skimage import data, io

import tilewise

Array = Any


def made_up(count: int = 12) -> Array:
    rng = np.random.default_rng(0)
    photo, frames = data.camera()[40:440, 80:480].astype(np.float32), []
    for degrees, (top, left) in zip(
        rng.normal(0, 2, count), rng.integers(50, 90, (count, 2)), strict=True
    ):
        turned = ndimage.rotate(photo, degrees, reshape=False)
        frames.append(rng.normal(turned[top : top + 256, left : left + 256], 20))
    return np.array(frames, np.float32)


def stacked(frames: Array, matrices: Array) -> Array:
    """Each pixel is the mean of just the frames that cover it, so the border stays as bright."""
    aligned = tilewise.warp_affine(frames, matrices, interpolation="cubic", fill=np.nan)
    aligned[0] = frames[0]  # Which needs no warp, and covers every pixel.
    return np.nanmean(aligned, axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", help="grey images, or stacks of them")
    parser.add_argument("--model", default="rigid", choices=["translation", "rigid", "affine"])
    parser.add_argument("-o", "--output", default="stack.png", help="default: %(default)s")
    options = parser.parse_args()
    stacks = [np.array(io.imread(name), ndmin=3) for name in options.files]
    frames = np.concatenate(stacks) if stacks else made_up()

    matrices = tilewise.align(frames, frames[0], options.model)
    # A frame that does not agree has a NaN matrix, and so adds nothing.
    print(f"{np.isfinite(matrices).all((1, 2)).sum()} of {len(frames)} frames agree with the first")
    pictures = {
        "The first frame": frames[0],
        "The plain mean": frames.mean(0),
        "Aligned and stacked": stacked(frames, matrices),
    }

    figure = Figure(figsize=(12, 4.3), layout="constrained")
    limits = np.nanpercentile(frames[0], (0.5, 99.5))
    for axes, (title, picture) in zip(figure.subplots(1, 3), pictures.items(), strict=True):
        axes.imshow(picture, cmap="gray", clim=limits)
        axes.set(title=title, xticks=[], yticks=[])
    figure.savefig(options.output)


if __name__ == "__main__":
    main()
