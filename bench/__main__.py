"""Checks, then times, the workloads of tilewise beside its peers."""

import argparse
import re
import sys
from typing import Any

from bench import summary, sweep
from bench.case import Case
from bench.machine import Ceilings
from bench.measure import Job
from bench.results import (
    add_common_options,
    apply_common_options,
    loaded_versions,
    save,
    start_results,
)
from bench.rows import measure_rows
from bench.summary import Row, fastest_peer
from bench.worker import Worker, open_machine
from bench.workloads import WORKLOADS, Bar

WORST_SHAPES_SHOWN = 3
COLUMNS = "{:<16}{:>9} {:>9}{:>8}  {:<29}{:>7}  {}"


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("filters", nargs="*", help="regular expressions; rows that match one run")
    add_common_options(parser)
    parser.add_argument("--no-peers", action="store_true", help="time tilewise alone")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--sweep", type=int, metavar="SEED", help="run random shapes instead")
    source.add_argument(
        "--case",
        action="append",
        type=Case.parse,
        help="run this call instead, such as 'box_sum(uint8[999,64,64], size=9)'; may be repeated",
    )
    parser.add_argument("--list", action="store_true", help="print the rows' calls, and stop")
    parser.add_argument(
        "--once", action="store_true", help="for a profiler: call each row once, in this process"
    )
    options = parser.parse_args()
    apply_common_options(options)
    return options


def choose_cases(options: argparse.Namespace) -> dict[str, Case]:
    if options.case:
        cases = {f"case-{number}": case for number, case in enumerate(options.case)}
    elif options.sweep is not None:
        cases = sweep.draw_cases(options.sweep, sweep.LEAST_BYTES[options.device])
    else:
        cases = {name: workload.case(options.device) for name, workload in WORKLOADS.items()}
    pattern = "|".join(options.filters)
    chosen = {name: case for name, case in cases.items() if re.search(pattern, name)}
    if not chosen:
        sys.exit(f"no row matches {pattern}; the rows are {', '.join(cases)}")
    return chosen


def call_once(device: str, cases: dict[str, Case]) -> None:
    """Marks the calls for `ncu --profile-from-start off`, which then skips the data's making."""
    machine = open_machine(device)
    for name, case in cases.items():
        print(name, case, flush=True)
        job = Job(machine, case)
        if device == "cpu":
            job.run()
            continue
        with machine.xp.cuda.profiler.profile():
            job.run()
            machine.synchronize()


def print_row(row: Row, bar: Bar | None) -> None:
    peer = fastest_peer(row)
    line = COLUMNS.format(
        row["name"],
        summary.duration(row["seconds"]) if "seconds" in row else "FAILED",
        summary.duration(row["floor_seconds"]),
        summary.figure("share", row.get("share")),
        summary.verdict(row, bar) if bar else "",
        summary.figure("lead", row.get("lead")),
        f"{peer[0]}, {summary.duration(peer[1])}" if peer else "",
    )
    print(line.rstrip(), flush=True)
    if "error" in row:
        print(f"    {row['case']}\n    {row['error']}")
    for name, result in row["peers"].items():
        if "error" in result:
            print(f"    without {name}: {result['error'][:160]}")


def print_spreads(rows: list[Row], device: str) -> None:
    for spread in summary.spreads(rows, device):
        name = spread.bar.figure
        print(
            f"\n{spread.name}: geometric mean {summary.figure(name, spread.mean)}, "
            f"bar {spread.bar} and no shape under {sweep.shape_bar(device)}: "
            + ("met" if spread.is_met else "missed")
        )
        for row in spread.rows[:WORST_SHAPES_SHOWN]:
            print(f"  {summary.figure(name, row[name]):>6}  {row['name']}  {row['case']}")


def measure(options: argparse.Namespace, cases: dict[str, Case]) -> list[Row]:
    device, is_sweep = options.device, options.sweep is not None
    # A GPU's sweep is judged against the floor alone.
    with_peers = not options.no_peers and not (is_sweep and device != "cpu")
    kind = "sweep" if is_sweep else "cases" if options.case else "workloads"
    rows: list[Row] = []
    with Worker(device) as worker:
        results: dict[str, Any] = start_results(worker, kind) | {
            "seed": options.sweep,
            "rows": rows,
        }
        ceilings = Ceilings(**results["ceilings"])
        print(f"{results['machine']}: {summary.describe_ceilings(ceilings)}")
        print(
            COLUMNS.format("", "time", "floor", "share", "bar", "lead", "fastest peer"), flush=True
        )
        for row in measure_rows(worker, ceilings, cases, with_peers):
            rows.append(row)
            bar = WORKLOADS[row["name"]].bar(device) if kind == "workloads" else None
            print_row(row, sweep.shape_bar(device) if is_sweep else bar)
            save(results, options.json)  # After every row, so that a run cut short keeps its rows.
        save(results | {"versions": worker.call(loaded_versions)}, options.json)
    if is_sweep:
        print_spreads(rows, device)
    return rows


def main() -> None:
    options = parse_options()
    cases = choose_cases(options)
    if options.list:
        print("\n".join(f"{name:<16}{case}" for name, case in cases.items()))
    elif options.once:
        call_once(options.device, cases)
    elif failed := [row["name"] for row in measure(options, cases) if "error" in row]:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
