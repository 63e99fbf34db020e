"""Seeded random small shapes for every family of kernels, to find the gaps between workloads."""

import itertools
import math
import random
from collections.abc import Callable
from typing import Any

from bench.case import Case, Operand, Shape
from bench.workloads import Bar

SHAPES_A_FAMILY = 20
LEAST_BYTES = {"cuda": 256 << 20, "cpu": 16 << 20}

MODES = ["full", "same", "valid"]
BOUNDARIES = ["constant", "nearest", "reflect", "mirror", "wrap"]
METRICS = ["product", "ssd", "zssd", "sad", "zncc"]
TYPES = ["float32"] * 5 + ["float64", "uint8", "uint16", "int16", "int32"]

Growing = Callable[[int], Case]  # A case whose traffic grows with the argument.


class Draw:
    """The choices behind one case. Each method named for a family gives a Growing."""

    count = SHAPES_A_FAMILY

    def __init__(self, seed: str, number: int) -> None:
        self.random = random.Random(f"{seed} {number}")
        # These are dealt out in turn, so that every sweep has all their values.
        self._dealer, self._number = random.Random(seed), number
        self.dtype = self.deal(TYPES)
        self.layout = self.deal(["dense"] * 6 + ["offset", "cropped"] * 2)
        self.is_large = self.deal([True, False, False, False, False])
        self.boundary = self.deal(BOUNDARIES)
        self.real = "float64" if self.dtype in ("float64", "int32") else "float32"
        self.aspect = self.random.uniform(0.6, 1.6)

    def deal(self, values: list[Any]) -> Any:
        hand = values * math.ceil(self.count / len(values))
        self._dealer.shuffle(hand)
        return hand[self._number]

    def side(self, low: int, high: int) -> int:
        """Each doubling is as likely as the next."""
        return int(math.exp(self.random.uniform(math.log(low), math.log(high + 1))))

    def size(self, low: int, high: int) -> Shape:
        rows = self.side(low, high)
        return (rows, rows if self.random.random() < 0.5 else self.side(low, high))

    def images(self, *shape: int) -> Operand:
        return Operand(self.dtype, shape, self.layout)

    def batch_or_large(self, image: Shape, n: int) -> tuple[Shape, Shape]:
        """The batch and the image: n small images, or one large one."""
        return ((), (128 + n, 128 + int(n * self.aspect))) if self.is_large else ((n,), image)

    def sliding(self, window: Shape) -> tuple[Shape, dict[str, Any]]:
        mode = self.deal(MODES)
        image = self.size(4, 128)
        if mode == "valid":
            return tuple(map(max, image, window)), {"mode": mode}
        return image, {"mode": mode, "boundary": self.boundary}

    def convolve(self) -> Growing:
        operation = self.deal(["convolve", "correlate"])
        masks = self.deal(["one", "one", "bank", "bank", "each"])
        bank = self.deal([2, 3, 4, 5, 7, 8, 12, 16, 16, 1])
        mask = self.size(2, 11)
        small, options = self.sliding(mask)

        def case(n: int) -> Case:
            batch, image = self.batch_or_large(small, n)
            if masks == "bank":
                operands = (
                    self.images(*(batch or (1,)), 1, *image),
                    Operand(self.real, (bank, *mask)),
                )
            else:
                mask_batch = batch if masks == "each" else ()
                operands = self.images(*batch, *image), Operand(self.real, mask_batch + mask)
            return Case(operation, operands, options)

        return case

    def weighted_sum(self) -> Growing:
        form = self.deal(["long", "long", "batch", "shared weights"])
        small, depth = self.size(4, 128), self.side(4, 256)

        def case(n: int) -> Case:
            if self.is_large:
                stack, weights = (depth, *self.batch_or_large(small, n)[1]), (depth,)
            elif form == "long":
                stack, weights = (n, *small), (n,)
            else:
                stack, weights = (n, depth, *small), (n, depth) if form == "batch" else (depth,)
            return Case("weighted_sum", (self.images(*stack), Operand(self.real, weights)))

        return case

    def dot(self) -> Growing:
        form = self.deal(["pairs", "pairs", "references", "shared"])
        small, references = self.size(4, 128), self.side(2, 64)

        def case(n: int) -> Case:
            batch, image = self.batch_or_large(small, n)
            a = b = batch or (2,)
            if form == "references":
                a, b = (*a, 1), (*b, references)
            elif form == "shared":
                b = ()
            return Case("dot", (self.images(*a, *image), Operand(self.dtype, b + image)))

        return case

    def match(self) -> Growing:
        form = self.deal(["pairs", "pairs", "pairs", "shared", "windows"])
        options = {"metric": self.deal(METRICS)}
        template, shifts = self.size(8, 64), self.size(3, 33)
        region = tuple(t + s - 1 for t, s in zip(template, shifts, strict=True))

        def case(n: int) -> Case:
            if form == "windows":
                step = (min(template) // 2,)
                regions = Operand(self.dtype, (n, n, *region), "windows", step)
                templates = Operand(self.dtype, (n, n, *template), "windows", step)
            else:
                regions = self.images(n, *region)
                templates = Operand(self.dtype, template if form == "shared" else (n, *template))
            return Case("match", (regions, templates), options)

        return case

    def box(self) -> Growing:
        operation, size = self.deal(["box_sum", "box_sum", "box_mean"]), self.size(3, 65)
        small, options = self.sliding(size)
        if self.random.random() < 0.5 and operation == "box_sum" and "int" in self.dtype:
            options["dtype"] = "int32"

        def case(n: int) -> Case:
            batch, image = self.batch_or_large(small, n)
            return Case(operation, (self.images(*batch, *image),), {"size": size, **options})

        return case

    def affine_grid(self) -> Growing:
        small = self.size(4, 128)

        def case(n: int) -> Case:
            batch, image = self.batch_or_large(small, n)
            matrices = Operand(self.real, (*batch, 2, 3), "turns", image)
            return Case("affine_grid", (matrices,), {"shape": image})

        return case

    def remap(self) -> Growing:
        return self._sampling(
            "remap", lambda batch, image: Operand(self.real, (*batch, *image, 2), "points")
        )

    def warp_affine(self) -> Growing:
        return self._sampling(
            "warp_affine", lambda batch, image: Operand(self.real, (*batch, 2, 3), "turns", image)
        )

    def _sampling(self, operation: str, positions: Callable[[Shape, Shape], Operand]) -> Growing:
        interpolation = self.deal(["nearest", "linear", "linear", "cubic"])
        options = {"interpolation": interpolation, "boundary": self.boundary}
        is_shared, small = self.deal([True, False, False, False]), self.size(4, 128)

        def case(n: int) -> Case:
            batch, image = self.batch_or_large(small, n)
            operands = self.images(*batch, *image), positions(() if is_shared else batch, image)
            return Case(operation, operands, options)

        return case


FAMILIES = [
    "convolve",
    "weighted_sum",
    "dot",
    "match",
    "box",
    "affine_grid",
    "remap",
    "warp_affine",
]


def draw_families(
    draw: Callable[[str, int], Draw], families: list[str], count: int, seed: int, least_bytes: int
) -> dict[str, Case]:
    """Cases named `convolve-00` and so on, each grown just enough to move `least_bytes`.

    The families take turns, so a run that is cut short has as many of each.
    """
    cases = {}
    for number, family in itertools.product(range(count), families):
        drawn, n = getattr(draw(f"{seed} {family}", number), family)(), 1
        while callable(drawn) and drawn(n).bytes_moved < least_bytes:
            n += 1 + n // 12
        cases[f"{family}-{number:02}"] = drawn(n) if callable(drawn) else drawn
    return cases


def draw_cases(seed: int, least_bytes: int) -> dict[str, Case]:
    return draw_families(Draw, FAMILIES, SHAPES_A_FAMILY, seed, least_bytes)


def shape_bar(device: str) -> Bar:
    """What every single shape must reach."""
    return Bar("lead", 0.8) if device == "cpu" else Bar("share", 0.25)


def mean_bar(case: Case, device: str) -> Bar:
    """What the geometric mean over this case's family must reach."""
    if device != "cpu":
        return Bar("share", 0.45 if case.family == "match" else 0.6)
    is_large_warp = case.family in ("remap", "warp_affine") and not case.batch
    return Bar("lead", 1.1 if is_large_warp or case.family in ("weighted_sum", "dot") else 2)
