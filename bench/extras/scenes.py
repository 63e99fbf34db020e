"""Seeded pairs of images whose motion is known, for the benchmark and the tests.

A motion gives the shifts[..., 2] of points[..., 2] of the reference, both as (x, y).
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import ndimage

Array = Any
Motion = Callable[[Array], Array]

SIDE = 320
MIDDLE = (SIDE - 1) / 2
BORDER = 48  # Of the scene, around what the images show.
PIXELS = np.moveaxis(np.indices((SIDE, SIDE))[::-1], 0, -1).astype(float)


def _recorded(rng: np.random.Generator, pair: list[Array], noise: float) -> list[Array]:
    return [rng.normal(each, noise).round().clip(0, 255).astype(np.float32) for each in pair]


def seeded(
    rng: np.random.Generator, motion: Motion, lost: float = 0.05, noise: float = 2
) -> list[Array]:
    """The image and the reference of a flow with 0.05 particles a pixel, each about 3 wide.

    The share `lost` of them leaves the light sheet, and as many enter it.
    """
    count = round(0.05 * (SIDE + 2 * BORDER) ** 2)
    first = rng.uniform(-BORDER, SIDE + BORDER, (count, 2))
    second = first + motion(first)
    second[: round(lost * count)] = rng.uniform(-BORDER, SIDE + BORDER, (round(lost * count), 2))
    heights, widths = rng.uniform(50, 170, (count, 1)), rng.uniform(0.65, 0.85, (count, 1))

    def drawn(places: Array) -> Array:
        across, down = (
            np.exp(-np.minimum(((np.arange(SIDE) - each[:, None]) / widths) ** 2, 60) / 2)
            for each in places.T
        )
        return 10 + (heights * down).T @ across

    return _recorded(rng, [drawn(second), drawn(first)], noise)


def painted(rng: np.random.Generator, motion: Motion, noise: float = 2) -> list[Array]:
    """The image and the reference of a speckled surface, whose paint deforms with it."""
    grain = ndimage.gaussian_filter(rng.standard_normal((SIDE + 2 * BORDER,) * 2), 1.4)

    def seen(points: Array) -> Array:
        values = ndimage.map_coordinates(grain, (points + BORDER).T[::-1].swapaxes(1, 2), order=5)
        return 128 + 100 * np.tanh(0.7 * values / grain.std())

    return _recorded(rng, [seen(PIXELS), seen(PIXELS + motion(PIXELS))], noise)


def turn(degrees: Callable[[Array], Array]) -> Motion:
    """About the middle, by an angle that depends on the distance from there."""

    def motion(points: Array) -> Array:
        place = (points - MIDDLE) @ [1, 1j]
        shift = place * np.expm1(1j * np.radians(degrees(abs(place))))
        return np.stack([shift.real, shift.imag], -1)

    return motion


def _vortex(points: Array) -> Array:
    return turn(lambda radius: 17 / (1 + (radius / 45) ** 2))(points) + np.array([-12, 9])


def _waves(points: Array) -> Array:
    return np.sin(points[..., :1] / 27) * [0, 8] + np.array([0.6, -15])


def _wall(points: Array) -> Array:
    return -np.expm1(-(points[..., 1:] - 60).clip(0) / 40) * [8, 0]


def _radius(points: Array) -> Array:
    return np.linalg.norm(points - MIDDLE, axis=-1)


def _hole(points: Array) -> Array:
    return (points - MIDDLE) * ([0.025, -0.008] + 110 / _radius(points)[..., None].clip(35) ** 2)


@dataclasses.dataclass(frozen=True)
class Scene:
    motion: Motion
    make: Callable[[np.random.Generator, Motion], list[Array]] = seeded
    search: int = 32
    is_solid: Callable[[Array], Array] = lambda points: np.zeros(points.shape[:-1], bool)

    @property
    def window(self) -> int:
        return 24 if self.make is painted else 16

    def pair(self, seed: int) -> list[Array]:
        """The image and the reference. A wall or a hole is NaN in both."""
        pair = self.make(np.random.default_rng(seed), self.motion)
        return [np.where(self.is_solid(PIXELS), np.nan, each) for each in pair]

    def errors(self, points: Array, shifts: Array) -> Array:
        """[N, 2], at those of the points that both images show."""
        truth = self.motion(points)
        stays = (abs(np.array([points, points + truth]) - MIDDLE) < MIDDLE - 8).all((0, -1))
        return (shifts - truth)[stays & ~self.is_solid(points) & ~self.is_solid(points + truth)]


SCENES = {
    "drift": Scene(lambda points: np.broadcast_to([-2.7, 4.4], points.shape)),
    "vortex": Scene(_vortex),
    "murky vortex": Scene(_vortex, lambda rng, motion: seeded(rng, motion, lost=0.25, noise=6)),
    "shear": Scene(_waves),
    "wall": Scene(_wall, is_solid=lambda points: points[..., 1] < 60),
    "strain": Scene(lambda points: (points - MIDDLE) * [-0.04, 0.1], painted),
    "turn": Scene(turn(lambda radius: -15), painted, search=44),
    "hole": Scene(_hole, painted, is_solid=lambda points: _radius(points) < 42),
}
