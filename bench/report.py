"""Rewrites the figures of docs/performance.md, its tables and its charts from saved results."""

import argparse
import json
import re
from pathlib import Path

from bench import charts, summary, verdicts
from bench.machine import Ceilings
from bench.summary import Row, duration, figure
from bench.verdicts import Results, Table
from bench.workloads import WORKLOADS

PAGE, TABLES = "performance.md", "performance-tables.md"
SHORTFALLS_SHOWN = 8
CHARTS = {
    "workloads": (charts.draw_workloads, "Share of the floor, beside the fastest peer"),
    "sweep": (charts.draw_sweep, "Every small shape"),
    "wide": (charts.draw_sweep, "Every shape of the wide sweep"),
    "cliffs": (charts.draw_ladders, "The time as one size grows"),
}


def write_report(results: Results, folder: Path) -> None:
    """Replaces the parts of the two pages that these results cover, and leaves the rest."""
    device, kind = results["device"], results["kind"]
    if kind == "extras":
        for name, findings in results["findings"].items():
            _replace(folder / TABLES, f"{device} {name}", _findings(results, findings))
        return
    if kind == "fronts":
        body = _block([f"{results['machine']}.", _table(results["table"])])
        _replace(folder / TABLES, f"{device} {kind}", body)
        return
    if kind == "cases" or results["plan"]:
        raise ValueError("the pages have no place for calls of your own, or for forced plans")
    if not results["rows"]:
        return
    parts = [_setting(results)]
    if kind in CHARTS:
        draw, description = CHARTS[kind]
        draw(results, folder / f"{device}-{kind}.svg")
        parts += [f"![{description}]({device}-{kind}.svg)"]
    brief = verdicts.sentence(results)
    if kind == "workloads":
        calls = [["Workload", "Call"], *([r["name"], f"`{r['case']}`"] for r in results["rows"])]
        parts += [_table(_workloads(results, results["rows"])), _table(calls)]
        brief = _block([f"{results['machine']}. {brief}", *_shortfalls(results)])
    parts += [*map(_table, verdicts.tables(results)), _missing_peers(results)]
    _replace(folder / TABLES, f"{device} {kind}", _block(parts))
    _replace(folder / PAGE, f"{device} {kind}", brief)


def _replace(page: Path, name: str, body: str) -> None:
    text, begin, end = page.read_text(encoding="utf-8"), f"<!-- begin {name} -->", "<!-- end -->"
    marked = re.search(f"{begin}(.*?){end}", text, re.DOTALL)
    if not marked:
        raise ValueError(f"{page} lacks the markers {begin} and {end}")
    page.write_text(text[: marked.start(1)] + body + text[marked.end(1) :], encoding="utf-8")


def _block(paragraphs: list[str]) -> str:
    return "\n" + "\n\n".join(filter(None, paragraphs)) + "\n"


def _table(table: Table) -> str:
    lines = [table[0], ["---"] * len(table[0]), *table[1:]]
    return "\n".join(f"| {' | '.join(c.replace('|', r'&#124;') for c in line)} |" for line in lines)


def _setting(results: Results) -> str:
    versions = ", ".join(f"{name} {each}" for name, each in results["versions"].items())
    ceilings = summary.describe_ceilings(Ceilings(**results["ceilings"]))
    seed = "" if results["seed"] is None else f"Seed {results['seed']}. "
    return f"{seed}{results['machine']}: {ceilings}. With {versions}."


def _workloads(results: Results, rows: list[Row]) -> Table:
    table = [["Workload", "Time", "Floor", "Share", "Fastest peer", "Its time", "Lead", "Bar"]]
    for row in rows:
        peer = summary.fastest_peer(row)
        table.append(
            [
                row["name"],
                duration(row["seconds"]) if "seconds" in row else "failed",
                duration(row["floor_seconds"]),
                figure("share", row.get("share")),
                peer[0] if peer else "-",
                duration(peer[1]) if peer else "-",
                figure("lead", row.get("lead")),
                summary.verdict(row, WORKLOADS[row["name"]].bars.get(results["device"])),
            ]
        )
    return table


def _shortfalls(results: Results) -> list[str]:
    rows = verdicts.shortfalls(results)
    shown, others = rows[:SHORTFALLS_SHOWN], ", ".join(r["name"] for r in rows[SHORTFALLS_SHOWN:])
    return [
        _table(_workloads(results, shown)) if shown else "",
        others and f"These fall short by less: {others}.",
    ]


def _missing_peers(results: Results) -> str:
    missing: dict[str, list[str]] = {}
    for row in results["rows"]:
        for name, peer in row["peers"].items():
            if "error" in peer:
                missing.setdefault(name, []).append(row["name"])
    listing = "; ".join(f"{name} ({', '.join(rows)})" for name, rows in missing.items())
    return listing and f"Peers that were absent or failed: {listing}."


def _findings(results: Results, findings: list[Row]) -> str:
    header = ["", "tilewise", "Against", "Ratio", "Bar"]
    table = _table([header, *map(summary.finding_cells, findings)])
    return _block([f"{results['machine']}.", table])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.report", description=__doc__)
    parser.add_argument("results", nargs="+", type=Path, help="files that --json wrote")
    parser.add_argument("--folder", type=Path, default=Path("docs"), help="of the pages")
    options = parser.parse_args()
    for path in options.results:
        for results in json.loads(path.read_text()):
            write_report(results, options.folder)


if __name__ == "__main__":
    main()
