"""Rewrites the tables and charts of docs/performance.md from the benchmark's JSON results."""

import argparse
import json
import re
from pathlib import Path
from typing import Any

from bench import charts, summary
from bench.machine import Ceilings
from bench.summary import Row, duration, figure
from bench.sweep import shape_bar
from bench.workloads import WORKLOADS

Results = dict[str, Any]


def write_report(results: Results, page: Path) -> None:
    """Replaces the parts of the page that these results cover, and leaves the rest."""
    device, kind = results["device"], results["kind"]
    chart = page.with_name(f"{device}-{kind}.svg")
    if kind == "workloads":
        charts.draw_workloads(results, chart)
        sections = {kind: _workloads(results, chart)}
    elif kind == "sweep":
        charts.draw_sweep(results, chart)
        sections = {kind: _sweep(results, chart)}
    elif kind == "extras":
        sections = {name: _findings(results, each) for name, each in results["findings"].items()}
    else:
        raise ValueError(f"the page has no place for results of the kind '{kind}'")
    text = page.read_text(encoding="utf-8")
    for name, body in sections.items():
        begin, end = f"<!-- begin {device} {name} -->", "<!-- end -->"
        marked = re.search(f"{begin}(.*?){end}", text, re.DOTALL)
        if not marked:
            raise ValueError(f"{page} lacks the markers {begin} and {end}")
        text = f"{text[: marked.start(1)]}\n{body}\n{text[marked.end(1) :]}"
    page.write_text(text, encoding="utf-8")


def _table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(c.replace('|', r'&#124;') for c in line)} |" for line in lines)


def _setting(results: Results) -> str:
    versions = ", ".join(f"{name} {each}" for name, each in results.get("versions", {}).items())
    ceilings = summary.describe_ceilings(Ceilings(**results["ceilings"]))
    return f"{results['machine']}: {ceilings}." + (f" With {versions}." if versions else "")


def _workloads(results: Results, chart: Path) -> str:
    rows = []
    for row in results["rows"]:
        peer = summary.fastest_peer(row)
        rows.append(
            [
                row["name"],
                duration(row["seconds"]) if "seconds" in row else "failed",
                duration(row["floor_seconds"]),
                figure("share", row.get("share")),
                peer[0] if peer else "-",
                duration(peer[1]) if peer else "-",
                figure("lead", row.get("lead")),
                summary.verdict(row, WORKLOADS[row["name"]].bar(results["device"])),
            ]
        )
    header = ["Workload", "Time", "Floor", "Share", "Fastest peer", "Its time", "Lead", "Bar"]
    picture = f"![Share of the floor, beside the fastest peer]({chart.name})"
    calls = _table(["Workload", "Call"], [[r["name"], f"`{r['case']}`"] for r in results["rows"]])
    details = f"<details><summary>The calls</summary>\n\n{calls}\n\n</details>"
    parts = [_setting(results), picture, _table(header, rows), _missing_peers(results), details]
    return "\n\n".join(filter(None, parts))


def _missing_peers(results: Results) -> str:
    missing: dict[str, list[str]] = {}
    for row in results["rows"]:
        for name, peer in row["peers"].items():
            if "error" in peer:
                missing.setdefault(name, []).append(row["name"])
    listing = "; ".join(f"{name} ({', '.join(rows)})" for name, rows in missing.items())
    return listing and f"Peers that were absent or failed: {listing}."


def _sweep(results: Results, chart: Path) -> str:
    device = results["device"]
    rows = [
        [
            spread.name,
            figure(spread.bar.figure, spread.mean),
            " to ".join(figure(spread.bar.figure, spread.values[i]) for i in (0, -1)),
            f"{spread.bar}, none under {shape_bar(device)}: {'met' if spread.is_met else 'missed'}",
            f"`{spread.rows[0]['case']}`",
        ]
        for spread in summary.spreads(results["rows"], device)
    ]
    failed = ", ".join(f"`{row['case']}`" for row in results["rows"] if "error" in row)
    parts = [
        f"Seed {results['seed']}. {_setting(results)}",
        f"![Every shape of the sweep]({chart.name})",
        _table(["Operation", "Geometric mean", "Range", "Bar", "Worst shape"], rows),
        failed and f"Failed: {failed}.",
        _missing_peers(results),
    ]
    return "\n\n".join(filter(None, parts))


def _findings(results: Results, findings: list[Row]) -> str:
    header = ["", "tilewise", "Against", "Ratio", "Bar"]
    return f"{results['machine']}.\n\n" + _table(header, list(map(summary.finding_cells, findings)))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.report", description=__doc__)
    parser.add_argument("results", nargs="+", type=Path, help="files that --json wrote")
    parser.add_argument("--page", type=Path, default=Path("docs/performance.md"))
    options = parser.parse_args()
    for path in options.results:
        write_report(json.loads(path.read_text()), options.page)


if __name__ == "__main__":
    main()
