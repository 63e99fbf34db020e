"""Aligns frames and averages them. Without files it shakes a noisy photograph."""

import argparse
from typing import Any

import imageio.v3 as iio
import numpy as np
from matplotlib.figure import Figure
from scipy import ndimage
from skimage import data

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


def read_frames(name: str) -> Array:
    pixels = iio.imread(name)
    grey = pixels[..., :3].mean(-1) if pixels.shape[-1] in (3, 4) else pixels
    return grey.reshape(-1, *grey.shape[-2:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", help="images, or stacks of them; colour becomes grey")
    parser.add_argument("--model", default="rigid", choices=["translation", "rigid", "affine"])
    parser.add_argument("-o", "--output", default="stack.png", help="default: %(default)s")
    options = parser.parse_args()
    frames = np.concatenate([read_frames(name) for name in options.files] or [made_up()])

    matrices = tilewise.align(frames, model=options.model)
    # A frame that does not agree has a NaN matrix, and so adds nothing.
    print(f"{np.isfinite(matrices).all((1, 2)).sum()} of {len(frames)} frames agree")
    pictures = {
        "The middle frame": frames[len(frames) // 2],
        "The plain mean": frames.mean(0),
        "Aligned and stacked": tilewise.stack(frames, matrices),
    }

    figure = Figure(figsize=(12, 4.3), layout="constrained")
    limits = np.nanpercentile(frames[0], (0.5, 99.5))
    for axes, (title, picture) in zip(figure.subplots(1, 3), pictures.items(), strict=True):
        axes.imshow(picture, cmap="gray", clim=limits)
        axes.set(title=title, xticks=[], yticks=[])
    figure.savefig(options.output)


if __name__ == "__main__":
    main()
