"""Compares the accuracy and the time of `track` with OpenPIV's and DIS's, on one CPU thread."""

import argparse
import time
import warnings
from collections.abc import Callable

import cv2
import numpy as np

import tilewise
from bench.extras.scenes import PIXELS, SCENES, Array, Scene

Method = Callable[[Array, Array, Scene], tuple[Array, Array]]  # It gives points and their shifts.


def by_deformation(image: Array, reference: Array, scene: Scene) -> tuple[Array, Array]:
    field = tilewise.track(image, reference, scene.window, scene.search)
    return field.centres, field.shift


def by_one_pass(image: Array, reference: Array, scene: Scene) -> tuple[Array, Array]:
    field = tilewise.track(image, reference, scene.window, scene.search, refine="gradient")
    return field.centres, field.shift


def by_openpiv(image: Array, reference: Array, scene: Scene) -> tuple[Array, Array]:
    """Four or five passes with window deformation, of which the last two have our window."""
    from openpiv import settings, windef

    sides = (128,) * (scene.search > 32) + (64, 32, scene.window, scene.window)
    chosen = settings.PIVSettings(windowsizes=sides, overlap=tuple(side // 2 for side in sides))
    chosen.num_iterations = len(sides)
    chosen.deformation_method = "second image"  # So that a vector belongs to the reference.
    chosen.min_max_u_disp = chosen.min_max_v_disp = (-scene.search, scene.search)
    try:
        x, y, u, v, _ = windef.simple_multipass(*_filled(reference, image), chosen)
    except ValueError:  # As when a pass finds no peak at all.
        return PIXELS, np.nan * PIXELS
    return np.stack([x, y[::-1]], -1), np.stack([u, -v], -1)  # Its y points upwards.


def by_dis(image: Array, reference: Array, scene: Scene) -> tuple[Array, Array]:
    flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    first, second = (each.astype(np.uint8) for each in _filled(reference, image))
    lattice = np.s_[:: scene.window // 2, :: scene.window // 2]
    return PIXELS[lattice], flow.calc(first, second, np.zeros(0))[lattice]


def _filled(*images: Array) -> list[Array]:
    """The peers take no NaN."""
    return [np.where(np.isnan(each), np.nanmean(each), each) for each in images]


METHODS: dict[str, Method] = {
    "`track`": by_deformation,
    "One pass": by_one_pass,
    "OpenPIV": by_openpiv,
    "DIS": by_dis,
}


def measured(method: Method, scene: Scene, pairs: list[list[Array]]) -> str:
    """The median length of the errors, where a missing vector is the worst, and the least time."""
    lengths, seconds = [], []
    for image, reference in pairs:
        start = time.thread_time()  # BLAS's threads still spin from making the scene.
        points, shifts = method(image, reference, scene)
        seconds.append(time.thread_time() - start)
        lengths += list(np.linalg.norm(scene.errors(points, shifts), axis=-1))
    median = np.median(np.where(np.isnan(lengths), np.inf, lengths))
    error = f"{median:.2g}" if np.isfinite(median) else "none"
    return f"{error}, {1e3 * min(seconds):.0f} ms"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.extras.flows", description=__doc__)
    parser.add_argument("--seeds", type=int, default=3, help="pairs a scene (%(default)s)")
    seeds = parser.parse_args().seeds
    tilewise.set_num_threads(1)
    cv2.setNumThreads(1)
    warnings.simplefilter("ignore")  # OpenPIV's, on blank windows.
    print("| Scene |", " | ".join(METHODS), "|\n|---|" + "---|" * len(METHODS))
    for name, scene in SCENES.items():
        pairs = [scene.pair(seed) for seed in range(seeds)]
        cells = (measured(method, scene, pairs) for method in METHODS.values())
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
