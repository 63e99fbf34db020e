"""Judges rows against their bars, and words the figures for the terminal and the manual alike."""

import statistics
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from bench import photos, wide
from bench.case import Case
from bench.machine import Ceilings
from bench.sweep import mean_bar, shape_bar
from bench.workloads import Bar

Row = dict[str, Any]  # As in a results file.


def fastest_peer(row: Row) -> tuple[str, float] | None:
    times = [(name, peer["seconds"]) for name, peer in row["peers"].items() if "seconds" in peer]
    return min(times, key=lambda entry: entry[1], default=None)


def duration(seconds: float) -> str:
    for unit, scale in ("µs", 1e-6), ("ms", 1e-3):
        if seconds < 999.5 * scale:
            return f"{seconds / scale:.3g} {unit}"
    return f"{seconds:.2f} s"


def figure(name: str, value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.1%}" if name == "share" else f"{value:.2f}×"


def by_prefix(rows: list[Row]) -> dict[str, dict[str, Row]]:
    """The rows by the two halves of names such as `mask-12`."""
    groups: dict[str, dict[str, Row]] = defaultdict(dict)
    for row in rows:
        prefix, rest = row["name"].rsplit("-", 1)
        groups[prefix][rest] = row
    return groups


def verdict(row: Row, bar: Bar | None) -> str:
    if not bar or bar.figure not in row:
        return str(bar or "")
    reached = f" at {row['launches']:.2f}×" if bar.figure == "launches" else ""
    return f"{bar}: {'met' if bar.is_met_by(row[bar.figure]) else 'missed'}{reached}"


def finding_cells(finding: Row) -> list[str]:
    """What was measured, its value, what it is set against, the ratio of the two, and the bar."""
    if "error" in finding:
        return [finding["what"], "failed", finding["error"], "", ""]
    word = duration if finding["unit"] == "seconds" else lambda size: f"{size / 2**20:.1f} MiB"
    ratio, most = finding["value"] / finding["reference"], finding["most"]
    return [
        finding["what"],
        word(finding["value"]),
        f"{finding['against']}: {word(finding['reference'])}",
        f"{ratio:.2f}×",
        f"{most:g}×: {'met' if ratio <= most else 'missed'}" if most else "",
    ]


def describe_ceilings(ceilings: Ceilings) -> str:
    empty = ceilings.empty_kernel_seconds
    return (
        f"copy {ceilings.bytes_per_second / 1e9:,.1f} GB/s, "
        f"{ceilings.float32_flops / 1e9:,.0f} GFLOP/s in float32 and "
        f"{ceilings.float64_flops / 1e9:,.0f} in float64"
        + (f", an empty kernel {duration(empty)}" if empty else "")
    )


@dataclass(frozen=True)
class Spread:
    """One family's part of a sweep."""

    name: str
    bar: Bar
    rows: list[Row]  # Those with the bar's figure, worst first.
    failed: int
    is_every_shape_met: bool

    @property
    def values(self) -> list[float]:
        return [row[self.bar.figure] for row in self.rows]

    @property
    def mean(self) -> float:
        return statistics.geometric_mean(self.values)

    @property
    def is_met(self) -> bool:
        return self.bar.is_met_by(self.mean) and self.is_every_shape_met and not self.failed


def mean_lead_bar(results: dict[str, Any]) -> Bar | None:
    """For the suites that are judged by their peers on both devices, and as a whole."""
    bars = {"wide": wide.MEAN_BARS[results["device"]], "photos": photos.MEAN_BAR}
    return bars.get(results["kind"])


def spreads(results: dict[str, Any]) -> list[Spread]:
    device, of_all = results["device"], mean_lead_bar(results)
    groups: dict[tuple[str, Bar], list[Row]] = defaultdict(list)
    for name, rows in by_prefix(results["rows"]).items():
        for row in rows.values():
            case = Case.parse(row["case"])
            is_large = device == "cpu" and name in ("remap", "warp_affine") and not case.batch
            bar = of_all or mean_bar(case, device)
            groups[name + ", one large image" * is_large, bar].append(row)
    least, result = wide.SHAPE_BAR if of_all else shape_bar(device), []
    for (name, bar), group in groups.items():
        if measured := sorted((r for r in group if bar.figure in r), key=lambda r: r[bar.figure]):
            failed = sum("error" in row for row in group)
            result.append(
                Spread(name, bar, measured, failed, least.is_met_by(measured[0][bar.figure]))
            )
    return result
