"""The workloads and their bars, which workloads.txt lists."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from bench.case import Case

# How each kind of bar is written: the row's figure, and what one of the unit is worth.
UNITS = {"%": ("share", 0.01), "x": ("lead", 1), "empty": ("launches", 1), "ms": ("seconds", 1e-3)}


@dataclass(frozen=True)
class Bar:
    """A figure of a row to reach: `share` of the floor, `lead` over the fastest peer, or
    the upper limits `seconds` and `launches`, which is the time in empty kernels."""

    figure: str
    limit: float

    @classmethod
    def parse(cls, text: str) -> Self:
        number = text.rstrip("".join(UNITS))
        figure, unit = UNITS[text[len(number) :]]
        return cls(figure, float(number) * unit)

    def reach(self, value: float) -> float:
        """At least 1 if the value meets the bar."""
        return self.limit / value if self.figure in ("launches", "seconds") else value / self.limit

    def is_met_by(self, value: float) -> bool:
        return self.reach(value) >= 1

    def __str__(self) -> str:
        if self.figure == "share":
            return f"{self.limit:.0%}"
        if self.figure == "seconds":
            return f"{self.limit * 1e3:g} ms"
        return f"{self.limit:g}×" + (" empty" if self.figure == "launches" else "")


@dataclass(frozen=True)
class Workload:
    # By device. A call is the text of a Case, with {n} and perhaps {m} for sizes.
    calls: dict[str, str]
    sizes: dict[str, list[int]]
    bars: dict[str, Bar]

    def sized(self, n: int, m: int = 2, device: str = "cpu") -> Case:
        return Case.parse(self.calls[device].format(n=n, m=m))

    def case(self, device: str) -> Case:
        return self.sized(*self.sizes[device], device=device)

    def tenfold(self) -> Case:
        """The CPU's case with ten times the data."""
        n, *rest = self.sizes["cpu"]
        is_squared = self.sized(10 * n, *rest).bytes_moved > 30 * self.case("cpu").bytes_moved
        return self.sized(round(n * (10**0.5 if is_squared else 10)), *rest)


def _read(path: Path) -> dict[str, Workload]:
    workloads = {}
    for line in path.read_text().splitlines():
        if line.startswith("#"):
            continue
        name, gpu_size, cpu_size, gpu_bar, cpu_bar, *calls = map(str.strip, line.split("|"))
        sizes, bars = {"cuda": gpu_size, "cpu": cpu_size}, {"cuda": gpu_bar, "cpu": cpu_bar}
        workloads[name] = Workload(
            {"cuda": calls[0], "cpu": calls[-1]},
            {device: list(map(int, text.split())) for device, text in sizes.items()},
            {device: Bar.parse(text) for device, text in bars.items() if text},
        )
    return workloads


WORKLOADS = _read(Path(__file__).with_suffix(".txt"))
