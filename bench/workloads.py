"""The workloads and their bars."""

from dataclasses import dataclass

from bench.case import Case


@dataclass(frozen=True)
class Bar:
    """A figure of a row to reach: `share` of the floor, `lead` over the fastest peer, or
    the upper limits `seconds` and `launches`, which is the time in empty kernels."""

    figure: str
    limit: float

    def is_met_by(self, value: float) -> bool:
        return (
            value <= self.limit if self.figure in ("launches", "seconds") else value >= self.limit
        )

    def __str__(self) -> str:
        if self.figure == "share":
            return f"{self.limit:.0%}"
        if self.figure == "seconds":
            return f"{self.limit * 1e3:g} ms"
        return f"{self.limit:g}×" + (" empty" if self.figure == "launches" else "")


@dataclass(frozen=True)
class Workload:
    call: str  # The text of a Case, with {n} for the size.
    gpu_size: int
    cpu_size: int
    gpu_bar: Bar
    cpu_lead: float

    def sized(self, n: int) -> Case:
        return Case.parse(self.call.format(n=n))

    def case(self, device: str) -> Case:
        return self.sized(self.cpu_size if device == "cpu" else self.gpu_size)

    def tenfold(self) -> Case:
        """The CPU's case with ten times the data."""
        is_side = "{n},{n}" in self.call.replace(" ", "")
        return self.sized(round(self.cpu_size * (10**0.5 if is_side else 10)))

    def bar(self, device: str) -> Bar:
        return Bar("lead", self.cpu_lead) if device == "cpu" else self.gpu_bar


def _share(percent: int) -> Bar:
    return Bar("share", percent / 100)


def _launches(count: float) -> Bar:
    return Bar("launches", count)


_DOT = "dot(float64[{n},1,20,20], float64[{n},49,20,20])"
_PRODUCTS = "match(float64[{n},26,26], float64[{n},20,20], metric='product')"
_SENSOR = "locate(waves(uint16[{n},26,26], 1.7, -1.2), waves(uint16[20,20], 0, 0)"

# fmt: off
WORKLOADS = {
    "conv-8": Workload(
        "convolve(float32[{n},1,8,8], float32[4,3,3])", 1_000_000, 20_000, _share(90), 2),
    "conv-16": Workload(
        "convolve(float32[{n},1,16,16], float32[8,5,5])", 100_000, 2_000, _share(90), 3),
    "conv-32": Workload(
        "convolve(float32[{n},1,32,32], float32[4,9,9])", 50_000, 1_000, _share(60), 5),
    "conv-odd": Workload(
        "convolve(float64[{n},1,13,17], float64[3,4,6])", 100_000, 2_000, _share(85), 4),
    "conv-paired": Workload(
        "convolve(float32[{n},16,16], float32[{n},5,5])", 400_000, 8_000, _share(85), 1.1),
    "conv-large": Workload(
        "convolve(float32[{n},{n}], float32[7,7])", 8192, 2048, _share(70), 2),
    "sum-stack": Workload(
        "weighted_sum(float32[{n},25,20], float32[{n}])", 40_000, 40_000, _share(80), 1.2),
    "sum-tiny": Workload(
        "weighted_sum(float32[{n},3,3], float32[{n}])", 8_000_000, 2_000_000, _share(90), 1.2),
    "sum-frames": Workload(
        "weighted_sum(int16[{n},1024,1024], float32[{n}])", 256, 64, _share(98), 2.5),
    "dot-50": Workload(_DOT, 50, 50, _launches(2.2), 1.1),
    "dot-many": Workload(_DOT, 5_000, 500, _share(100), 1.2),
    "match-50": Workload(_PRODUCTS, 50, 50, _launches(1.6), 8),
    "match-many": Workload(_PRODUCTS, 50_000, 1_000, _share(90), 10),
    "match-sensor": Workload(
        "match(float32[{n},26,26], float32[{n},20,20])", 1_500, 1_500, _launches(4), 10),
    "match-piv": Workload(
        "match(float32[{n},48,48], float32[{n},32,32])", 16_000, 1_000, _share(45), 5),
    "box-r2": Workload(
        "box_sum(int32[{n},{n}], size=5, dtype='int32')", 8192, 2048, _share(85), 1.3),
    "box-r8": Workload(
        "box_sum(int32[{n},{n}], size=17, dtype='int32')", 8192, 2048, _share(85), 2),
    "box-r32": Workload(
        "box_sum(int32[{n},{n}], size=65, dtype='int32')", 8192, 2048, _share(65), 2),
    "box-float": Workload(
        "box_sum(float32[{n},{n}], size=17)", 8192, 2048, _share(85), 2),
    "box-batch": Workload(
        "box_sum(float32[{n},32,32], size=5)", 100_000, 4_000, _share(85), 2.5),
    "grid-large": Workload(
        "affine_grid(turns(float32[2,3], {n}, {n}), shape={n})", 8192, 2048, _share(105), 2),
    "grid-batch": Workload(
        "affine_grid(turns(float32[{n},2,3], 32, 32), shape=32)", 60_000, 4_000, _share(103), 4),
    "warp-large": Workload(
        "warp_affine(float32[{n},{n}], turns(float32[2,3], {n}, {n}))",
        8192, 2048, _share(75), 1.1),
    "warp-batch": Workload(
        "warp_affine(float32[{n},32,32], turns(float32[{n},2,3], 32, 32))",
        60_000, 4_000, _share(80), 5),
    "locate-sensor": Workload(_SENSOR + ", refine='quadratic')", 1_232, 1_232, _launches(5), 10),
    "locate-gradient": Workload(_SENSOR + ")", 1_232, 1_232, _launches(10), 5),
    "track-piv": Workload(
        "track(waves(float32[{n},{n}], 3.3, -2.6), waves(float32[{n},{n}], 0, 0))",
        2048, 2048, Bar("seconds", 1e-3), 5),
}
# fmt: on
