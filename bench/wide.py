"""Seeded random shapes from all that the API takes, beyond the small ones of sweep.py."""

import math
from typing import Any

from bench.case import NARROW_TYPES, Case, Operand, Shape
from bench.sweep import MODES, Draw, Growing, draw_families
from bench.workloads import Bar

SHAPES_A_FAMILY = 12
LEAST_BYTES = {"cuda": 32 << 20, "cpu": 4 << 20}
LARGEST_IMAGE = {"cuda": 2048, "cpu": 512}

MEAN_BARS = {"cuda": Bar("lead", 3), "cpu": Bar("lead", 2)}
SHAPE_BAR = Bar("lead", 0.8)

FAMILIES = [
    *("masks", "lines", "templates", "gaussians", "sets", "pairs", "zooms", "single"),
    *("colours", "narrow", "resize"),
]
SINGLE_CALLS = [
    "convolve({0}[64,64], {1}[3,3], mode='same')",
    "convolve({0}[64,64], {1}[9,9])",
    "correlate({0}[64,64], {1}[31,31], mode='same', boundary='mirror')",
    "gaussian({0}[64,64], sigma=1.5)",
    "gaussian({0}[64,64], sigma=6)",
    "match({0}[64,64], {0}[8,8], metric='ssd')",
    "match({0}[64,64], {0}[32,32])",
    "box_mean({0}[64,64], size=7, mode='same', boundary='reflect')",
    "weighted_sum({0}[5,64,64], {1}[5])",
    "dot({0}[64,64], {0}[64,64])",
    "remap({0}[64,64], points({1}[64,64,2]))",
    "warp_affine({0}[64,64], turns({1}[2,3], 64, 64))",
]


class _WideDraw(Draw):
    """Each method named for a family gives a Growing."""

    count = SHAPES_A_FAMILY

    def __init__(self, seed: str, number: int, largest: int) -> None:
        super().__init__(seed, number)
        self.image = self.size(32, largest)

    def masks(self) -> Growing:
        mode = self.deal(MODES)
        reach = 1 if mode == "valid" else 1.25
        mask = tuple(self.side(12, int(reach * side)) for side in self.image)
        return self._filter(self.image, mask, mode, self.deal(["one", "one", "bank", "each"]))

    def lines(self) -> Growing:
        """Masks of one row or column, on images and on signals."""
        image = self.deal([self.image, (1, self.image[0] * self.image[1])])
        mask = (1, self.side(12, min(image[1], 8192)))
        if self.deal([True, False]):
            image, mask = image[::-1], mask[::-1]
        return self._filter(image, mask, self.deal(MODES), "one")

    def _filter(self, image: Shape, mask: Shape, mode: str, form: str) -> Growing:
        operation = self.deal(["convolve", "correlate"])
        options = {"mode": mode} | ({} if mode == "valid" else {"boundary": self.boundary})
        bank = self.side(2, 8)

        def case(n: int) -> Case:
            batches = {"one": ((n,), ()), "bank": ((n, 1), (bank,)), "each": ((n,), (n,))}[form]
            operands = self.images(*batches[0], *image), Operand(self.real, batches[1] + mask)
            return Case(operation, operands, options)

        return case

    def templates(self) -> Growing:
        options = {"metric": self.deal(["zncc", "zncc", "product", "ssd", "zssd"])}
        template = tuple(self.side(16, side) for side in self.image)
        is_shared = self.deal([True, False])

        def case(n: int) -> Case:
            templates = Operand(self.dtype, template if is_shared else (n, *template))
            return Case("match", (self.images(n, *self.image), templates), options)

        return case

    def gaussians(self) -> Growing:
        sigma = self.side(2, 2 * min(*self.image, 128)) / 4
        options = {"sigma": sigma, "boundary": self.boundary}
        return lambda n: Case("gaussian", (self.images(n, *self.image),), options)

    def sets(self) -> Growing:
        weights = Operand(self.real, (self.side(2, 256), self.side(4, 1024)))
        return lambda n: Case(
            "weighted_sum", (self.images(weights.shape[1], n, round(n * self.aspect)), weights)
        )

    def pairs(self) -> Growing:
        image, ratio = self.size(4, 64), self.side(1, 16)
        return lambda n: Case(
            "dot",
            (self.images(n, 1, *image), Operand(self.dtype, (math.ceil(n / ratio), *image))),
        )

    def zooms(self) -> Growing:
        factor = self.deal([0.125, 0.3, 0.5, 1.5, 3, 8])
        image = self.image if factor < 1 else tuple(math.ceil(n / factor) for n in self.image)
        options = {
            "shape": tuple(int(side * factor) for side in image),
            "interpolation": self.deal(["nearest", "linear", "linear", "cubic"]),
            "boundary": self.deal(["constant", "nearest", "reflect"]),
        }
        matrix = Operand(self.real, (2, 3), "zooms", (factor,))
        return lambda n: Case("warp_affine", (self.images(n, *image), matrix), options)

    def colours(self) -> Growing:
        dtype, colours = (
            self.deal(["uint8", "uint8", "uint16", "float32"]),
            self.deal([2, 3, 3, 3, 4, 8]),
        )
        result = self.deal([dtype, dtype, "float32"])
        return self._picture(dtype, (colours,), {"channel_axis": -1, "dtype": result})

    def narrow(self) -> Growing:
        result = self.deal(list(NARROW_TYPES))
        dtype = self.deal([result, result, "uint8"])
        return self._picture(dtype, (), {"dtype": result})

    def _picture(self, dtype: str, colours: Shape, options: dict[str, Any]) -> Growing:
        (rows, cols), side = self.image, 2 * self.side(1, 5) + 1
        edges = f"boundary={self.deal(['constant', 'nearest', 'mirror'])!r}"
        sampling = f"interpolation={self.deal(['nearest', 'linear', 'linear', 'cubic'])!r}"
        calls = [
            f"correlate(psf(float32[{side},{side}]), mode='same', {edges})",
            f"convolve(psf(float32[{side},3]), mode='same', {edges})",
            f"gaussian(sigma={side / 4}, {edges})",
            f"box_mean(size={side}, mode='same', {edges})",
            f"warp_affine(turns(float32[2,3], {rows}, {cols}), {sampling})",
            f"remap(flow(float32[{rows},{cols},2]), {sampling})",
        ]
        rest = Case.parse(self.deal(calls))
        return lambda n: Case(
            rest.operation,
            (Operand(dtype, (n, rows, cols, *colours)), *rest.operands),
            rest.options | options,
        )

    def resize(self) -> Growing:
        factor = self.deal([0.11, 0.3, 0.5, 0.8, 1.5, 4])
        interpolation = self.deal(["nearest", "linear", "linear", "cubic", "area"])
        image = tuple(math.ceil(n / max(factor, 1)) for n in self.image)
        if interpolation == "area":  # Peers take whole factors only.
            factor = 1 / self.deal([2, 3, 4, 8])
            image = tuple(n - n % 24 for n in self.image)
        # With odd sides, no output lies halfway between two pixels.
        image = tuple(n | (interpolation == "nearest") for n in image)
        dtype, colours = self.deal([("uint8", (3,)), ("uint8", ()), ("float32", ())])
        options = {"shape": tuple(round(n * factor) for n in image), "interpolation": interpolation}
        options |= {"dtype": dtype} | ({"channel_axis": -1} if colours else {})
        return lambda n: Case("resize", (Operand(dtype, (n, *image, *colours)),), options)

    def single(self) -> Case:
        """One small image a call."""
        return Case.parse(self.deal(SINGLE_CALLS).format(self.dtype, self.real))


def draw_cases(seed: int, least_bytes: int, largest_image: int) -> dict[str, Case]:
    def draw(name: str, number: int) -> Draw:
        return _WideDraw(name, number, largest_image)

    return draw_families(draw, FAMILIES, SHAPES_A_FAMILY, seed, least_bytes)
