"""The charts of docs/performance.md."""

from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, PercentFormatter

from bench.summary import fastest_peer, figure, spreads
from bench.verdicts import climbs

OURS, PEER, BAR, INK = "#1f6fb2", "#b9bec4", "#c0392b", "#222222"


def draw_workloads(results: dict[str, Any], path: Path) -> None:
    """Each workload's share of the floor, beside its fastest peer's."""
    rows = [row for row in results["rows"] if "seconds" in row]
    empty_kernel = results["ceilings"]["empty_kernel_seconds"] or 0
    floors = [max(row["floor_seconds"], empty_kernel) for row in rows]
    ours = [floor / row["seconds"] for floor, row in zip(floors, rows, strict=True)]
    peers = [
        floor / peer[1] if (peer := fastest_peer(row)) else 0
        for floor, row in zip(floors, rows, strict=True)
    ]
    axes = _axes(results["machine"], height=1.4 + 0.24 * len(rows))
    places = range(len(rows))
    bars = axes.barh([place - 0.2 for place in places], ours, 0.4, color=OURS, label="tilewise")
    axes.barh([place + 0.2 for place in places], peers, 0.4, color=PEER, label="fastest peer")
    leads = [figure("lead", row["lead"]) if "lead" in row else "" for row in rows]
    axes.bar_label(bars, leads, padding=3, fontsize=8, color=INK)
    axes.axvline(1, color=INK, linewidth=0.6, linestyle=":")
    names = [row["name"] + "*" * (row["floor_seconds"] < empty_kernel) for row in rows]
    axes.set(yticks=places, yticklabels=names, ylim=(len(rows) - 0.4, -0.6))
    axes.margins(x=0.08)
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    note = "\n* too small to fill the card: an empty kernel is the floor" if empty_kernel else ""
    axes.set_xlabel(f"share of the floor; labels give the lead over the fastest peer{note}")
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, borderpad=0)
    _save(axes, path)


def draw_sweep(results: dict[str, Any], path: Path) -> None:
    """A dot for every shape, with each family's geometric mean and its bar."""
    families = spreads(results)
    axes = _axes(results["machine"], height=1.4 + 0.4 * len(families))
    places = range(len(families))
    for place, family in enumerate(families):
        axes.scatter(family.values, [place] * len(family.rows), 18, OURS, alpha=0.5, linewidths=0)
    axes.scatter(
        [each.mean for each in families], places, 200, INK, marker="|", label="geometric mean"
    )
    limits = [each.bar.limit for each in families]
    axes.scatter(limits, [place + 0.3 for place in places], 20, BAR, marker="^", label="its bar")
    names = [each.name for each in families]
    axes.set(yticks=places, yticklabels=names, ylim=(len(families) - 0.4, -0.6))
    if results["device"] == "cpu" or results["kind"] == "wide":
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter("{x:g}×")
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.set_xlabel("lead over the fastest peer")
    else:
        axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.set(xlim=(0, None), xlabel="share of the floor")
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, borderpad=0)
    _save(axes, path)


def draw_ladders(results: dict[str, Any], path: Path) -> None:
    """A line for each ladder, on which a cliff would stand upright."""
    axes = _axes(results["machine"], height=4.5)
    for number, (name, steps) in enumerate(climbs(results["rows"]).items()):
        sizes, seconds = zip(*steps, strict=True)
        colour = mpl.colormaps["tab20"](2 * number % 20 + number // 10)
        axes.plot(sizes, [1e3 * each for each in seconds], ".-", color=colour, label=name)
    axes.set(xscale="log", yscale="log", xlabel="the size that grows", ylabel="milliseconds")
    for axis in axes.xaxis, axes.yaxis:
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter(NullFormatter())
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    _save(axes, path)


def _axes(title: str, height: float) -> Axes:
    chart = Figure(figsize=(8, height), layout="constrained")
    chart.suptitle(title, fontsize=10)
    axes = chart.subplots()
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _save(axes: Axes, path: Path) -> None:
    # With no date and a fixed salt, the same results give the same file.
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "tilewise"}):
        axes.get_figure(root=True).savefig(path, metadata={"Date": None})
