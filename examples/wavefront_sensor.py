"""A Shack-Hartmann sensor's loop on an extended scene: corrects frames, and measures slopes.

On a GPU, one CUDA graph does all of a frame's work. Without files it makes frames of its own.
"""

import argparse
import time
from collections.abc import Callable
from typing import Any

import imageio.v3 as iio
import numpy as np
from matplotlib.figure import Figure
from scipy import ndimage
from skimage import data

import tilewise

Array = Any


def made_up(pitch: int, lenslets: int = 16, count: int = 20) -> tuple[Array, Array, Array]:
    """Frames, a dark and a flat. Defocus grows from frame to frame, up to 2 pixels at the rim."""
    rng = np.random.default_rng(0)
    pixel = np.arange(lenslets * pitch)
    place = (pixel // pitch - lenslets // 2) / (lenslets // 2)
    along = [200 + pixel % pitch - defocus * place for defocus in np.linspace(0, 2, count)]
    scene = data.gravel().astype(float)
    light = [ndimage.map_coordinates(scene, np.meshgrid(a, a, indexing="ij")) for a in along]
    dark, gain = rng.normal(100, 20, light[0].shape), rng.uniform(0.8, 1.2, light[0].shape)
    frames = dark + rng.poisson(40 * gain * np.clip(light, 0, None))
    return frames.astype(np.uint16), dark, dark + 1000 * gain


def make_step(dark: Array, flat: Array, pitch: int, search: int) -> Callable[[Array], Array]:
    """Works on the arrays' own device. The middle lenslet is the reference."""
    gain = 1 / (flat - dark)

    def step(frame: Array) -> Array:
        views = tilewise.windows((frame - dark) * gain, pitch)
        middle = views[views.shape[0] // 2, views.shape[1] // 2]
        return tilewise.locate(views, middle[search:-search, search:-search]).shift

    return step


def as_graph(step: Callable[[Array], Array], example: Array) -> Callable[[Array], Array]:
    import cupy

    # The graph goes on using its temporary arrays, so they come from a pool of their own.
    stream, pool = cupy.cuda.Stream(), cupy.cuda.MemoryPool()
    with stream, cupy.cuda.using_allocator(pool.malloc):
        buffer = cupy.asarray(example)
        step(buffer)  # The first call compiles.
        stream.begin_capture()
        slopes = step(buffer)
        graph = stream.end_capture()

    def replay(frame: Array, _keep_alive: object = (pool, step)) -> Array:
        buffer.set(frame, stream)
        graph.launch(stream)
        return slopes.get(stream)

    return replay


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", help="a stack of frames, a dark and a flat")
    parser.add_argument("--pitch", type=int, default=26, help="pixels a lenslet (%(default)s)")
    parser.add_argument("--search", type=int, default=3, help="where slopes saturate (%(default)s)")
    parser.add_argument("-o", "--output", default="wavefront.png", help="default: %(default)s")
    options = parser.parse_args()
    if len(options.files) not in (0, 3):
        parser.error("give three files or none")
    frames, dark, flat = [iio.imread(name) for name in options.files] or made_up(options.pitch)
    if dark.ndim != 2 or not frames.shape[-2:] == dark.shape == flat.shape:
        shapes = f"{frames.shape}, {dark.shape} and {flat.shape}"
        parser.error(f"the files have the shapes {shapes}; give grey images of one size")
    frames, calibration = frames.reshape(-1, *dark.shape), np.array([dark, flat], np.float32)

    if tilewise.info().gpus:
        import cupy

        step = make_step(*cupy.asarray(calibration), options.pitch, options.search)
        step = as_graph(step, frames[0])
    else:
        step = make_step(*calibration, options.pitch, options.search)

    start = time.perf_counter()
    for frame in frames:
        slopes = step(frame)  # A real loop would now move its mirror.
    microseconds = 1e6 * (time.perf_counter() - start) / len(frames)
    print(f"{microseconds:.0f} µs a frame; the last one's steepest slope is", end=" ")
    print(f"{np.nanmax(abs(slopes)):.2f} pixels")

    figure = Figure(figsize=(6, 6), layout="constrained")
    axes = figure.subplots(subplot_kw={"title": "The last frame and its slopes"})
    axes.imshow(frames[-1], cmap="gray", alpha=0.6)
    y, x = (np.indices(slopes.shape[:2]) + 0.5) * options.pitch - 0.5
    axes.quiver(x, y, slopes[..., 0], slopes[..., 1], color="crimson", angles="xy")
    figure.savefig(options.output)


if __name__ == "__main__":
    main()
