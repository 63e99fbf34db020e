"""Checks, then times, the workloads of tilewise beside its peers."""

import argparse
import os
import re
import sys
import time
from dataclasses import replace
from typing import Any

from bench import plans, summary, verdicts
from bench.case import Case
from bench.machine import Ceilings
from bench.measure import make_job
from bench.results import (
    add_common_options,
    apply_common_options,
    save,
    start_results,
)
from bench.rows import Rows
from bench.suites import SHARES, Suite
from bench.summary import Row, fastest_peer
from bench.worker import open_machine
from bench.workloads import Bar

COLUMNS = "{:<20}{:>9} {:>9}{:>8}  {:<29}{:>8}  {}"
SHARE_FOR_FIRST_CALLS = 0.7


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("filters", nargs="*", help="regular expressions; rows that match one run")
    add_common_options(parser)
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "--suite",
        action="append",
        choices=[*SHARES, "all"],
        help="default: workloads; may be repeated",
    )
    source.add_argument("--sweep", type=int, metavar="SEED", help="--suite sweep --seed SEED")
    source.add_argument(
        "--case",
        action="append",
        type=Case.parse,
        help="run this call instead, such as 'box_sum(uint8[999,64,64], size=9)'; may be repeated",
    )
    parser.add_argument("--seed", type=int, default=0, help="of the suites sweep and wide")
    parser.add_argument(
        "--seconds", type=float, default=86400, help="leave out the rows that would pass this time"
    )
    parser.add_argument("--no-peers", action="store_true", help="time tilewise alone")
    ways = parser.add_mutually_exclusive_group()
    ways.add_argument("--plan", help="force the way whose name starts so, wherever there is one")
    ways.add_argument(
        "--plans", action="store_true", help="time every way, and set the choice against the best"
    )
    parser.add_argument("--list", action="store_true", help="print the rows' calls, and stop")
    parser.add_argument(
        "--once", action="store_true", help="for a profiler: call each row once, in this process"
    )
    options = parser.parse_args()
    apply_common_options(options)
    if options.plan:
        os.environ[plans.VARIABLE] = options.plan
    if options.sweep is not None:
        options.suite, options.seed = ["sweep"], options.sweep
    return options


def choose_suites(options: argparse.Namespace) -> list[Suite]:
    if options.case:
        cases = {f"case-{number}": case for number, case in enumerate(options.case)}
        suites = [Suite("cases", options.device, cases)]
    else:
        kinds = [k for k in SHARES if {k, "all"} & set(options.suite or ["workloads"])]
        suites = [Suite.named(kind, options.device, options.seed) for kind in kinds]
    pattern, chosen = "|".join(options.filters), []
    for suite in suites:
        if cases := {name: case for name, case in suite.cases.items() if re.search(pattern, name)}:
            with_peers = suite.with_peers and not options.no_peers
            chosen.append(replace(suite, cases=cases, with_peers=with_peers))
    if not chosen:
        sys.exit(f"no row matches {pattern}; --list without it prints the rows")
    return chosen


def call_once(device: str, cases: dict[str, Case]) -> None:
    """Marks the calls for `ncu --profile-from-start off`, which then skips the data's making."""
    machine = open_machine(device)
    for name, case in cases.items():
        print(name, case, flush=True)
        job = make_job(machine, case)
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
        summary.verdict(row, bar),
        summary.figure("lead", row.get("lead")),
        f"{peer[0]}, {summary.duration(peer[1])}" if peer else "",
    )
    print(line.rstrip(), flush=True)
    if "error" in row:
        print(f"    {row['case']}\n    {row['error']}")
    for name, result in row["peers"].items():
        if "error" in result:
            print(f"    without {name}: {result['error'][:160]}")
    for name, way in row.get("ways", {}).items():
        taken = summary.duration(way["seconds"]) if "seconds" in way else way["error"]
        marks = " chosen" * (name in row["chosen"]) + " best" * (name == row.get("best"))
        print(f"    {name:<24} thought {summary.duration(way['estimate']):>9}, took {taken}{marks}")


def measure(options: argparse.Namespace, suites: list[Suite]) -> list[Row]:
    """Each suite may take its share of the time that those before it have left."""
    start = time.monotonic()
    saved: list[dict[str, Any]] = []
    with Rows(options.device) as rows:
        if spent := rows.rehearse(suites, SHARE_FOR_FIRST_CALLS * options.seconds):
            print("First calls:", ", ".join(f"{k} {s:.0f} s" for k, s in spent.most_common()))
        setting = start_results(rows.worker)
        ceilings = Ceilings(**setting["ceilings"])
        print(f"{setting['machine']}: {summary.describe_ceilings(ceilings)}")
        for number, suite in enumerate(suites):
            now, shares = time.monotonic(), [SHARES.get(each.kind, 1) for each in suites[number:]]
            left = start + options.seconds - now
            # The workloads are the figures of record, and so come before any sweep.
            deadline = now + left * (shares[0] / sum(shares) if suite.is_quick else 1)
            results = setting | {"kind": suite.kind, "seed": suite.seed, "plan": options.plan}
            results |= {"planned": len(suite.cases), "rows": [], "versions": {}}
            saved.append(results)
            heading = f"{suite.kind}, at {now - start:.0f} s"
            print(COLUMNS.format(heading, "time", "floor", "share", "bar", "lead", "fastest peer"))
            for name in suite.cases:
                if time.monotonic() > deadline:
                    break
                results["rows"].append(rows.measure(suite, name, ceilings, options.plans))
                print_row(results["rows"][-1], suite.bar(name))
                if not suite.is_quick:
                    save(saved, options.json)  # So that a run cut short keeps its rows.
            results["versions"] = rows.versions()
            save(saved, options.json)
    for results in saved:
        print(f"\n{results['kind']}: {verdicts.sentence(results)}")
        for table in verdicts.tables(results):
            print("\n".join("  " + " | ".join(line) for line in table))
    print(f"\n{time.monotonic() - start:.0f} s in all")
    return [row for results in saved for row in results["rows"]]


def main() -> None:
    options = parse_options()
    suites = choose_suites(options)
    cases = {name: case for suite in suites for name, case in suite.cases.items()}
    if options.list:
        print("\n".join(f"{name:<20}{case}" for name, case in cases.items()))
    elif options.once:
        call_once(options.device, cases)
    elif failed := [row["name"] for row in measure(options, suites) if "error" in row]:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
