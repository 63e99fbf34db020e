"""What a suite's rows say as a whole, in a sentence and tables, for the terminal and the manual."""

import itertools
import statistics
from typing import Any

from bench import ladders, pictures, summary, wide
from bench.summary import Row, duration, figure
from bench.sweep import shape_bar
from bench.workloads import WORKLOADS

Results = dict[str, Any]  # Of one suite.
Table = list[list[str]]  # Its first line is the header.


def sentence(results: Results) -> str:
    rows, planned = results["rows"], results["planned"]
    failed = ", ".join(row["name"] for row in rows if "error" in row)
    parts = [
        _SENTENCES[results["kind"]](results) if any("seconds" in row for row in rows) else "",
        f"The time allowed {len(rows)} of {planned} rows." if len(rows) < planned else "",
        failed and f"Failed: {failed}.",
    ]
    return " ".join(filter(None, parts))


def tables(results: Results) -> list[Table]:
    of_kind = _TABLES.get(results["kind"], lambda _: [])
    return [table for table in (of_kind(results), _choices(results["rows"])) if len(table) > 1]


def shortfalls(results: Results) -> list[Row]:
    """The workloads that miss their bars or that a peer wins, the furthest from either first."""

    def reach(row: Row) -> float:
        bar = WORKLOADS[row["name"]].bars.get(results["device"])
        of_bar = bar.reach(row[bar.figure]) if bar and bar.figure in row else 1
        return float(min(of_bar, row.get("lead", 1)))

    return sorted((row for row in results["rows"] if reach(row) < 1), key=reach)


def climbs(rows: list[Row]) -> dict[str, list[tuple[int, float]]]:
    """Each ladder's sizes and seconds."""
    steps = summary.by_prefix([row for row in rows if "seconds" in row])
    return {name: [(int(k), row["seconds"]) for k, row in of.items()] for name, of in steps.items()}


def _met(is_met: bool) -> str:
    return "met" if is_met else "missed"


def _workloads_sentence(results: Results) -> str:
    rows = [row for row in results["rows"] if "seconds" in row]
    barred = [(row, WORKLOADS[row["name"]].bars.get(results["device"])) for row in rows]
    verdicts = [bar.is_met_by(row[bar.figure]) for row, bar in barred if bar and bar.figure in row]
    text = f"{sum(verdicts)} of {len(verdicts)} workloads meet their bars."
    if leads := [row["lead"] for row in rows if "lead" in row]:
        mean = figure("lead", statistics.geometric_mean(leads))
        text += f" The geometric mean of the leads is {mean}, and a peer wins "
        text += f"{sum(lead < 1 for lead in leads)} of {len(leads)}."
    return text


def _sweep_sentence(results: Results) -> str:
    spreads = summary.spreads(results)
    missed = "; ".join(
        f"{each.name} (mean {figure(each.bar.figure, each.mean)}, least "
        f"{figure(each.bar.figure, each.values[0])})"
        for each in spreads
        if not each.is_met
    )
    text = f"{sum(each.is_met for each in spreads)} of {len(spreads)} families meet their bars."
    return f"{text} These miss: {missed}." if missed else text


def _sweep_table(results: Results) -> Table:
    least = wide.SHAPE_BAR if summary.mean_lead_bar(results) else shape_bar(results["device"])
    return [["Family", "Geometric mean", "Range", "Bar", "Worst shape"]] + [
        [
            spread.name,
            figure(spread.bar.figure, spread.mean),
            " to ".join(figure(spread.bar.figure, spread.values[i]) for i in (0, -1)),
            f"{spread.bar}, none under {least}: {_met(spread.is_met)}",
            f"`{spread.rows[0]['case']}`",
        ]
        for spread in summary.spreads(results)
    ]


def _wide_sentence(results: Results) -> str:
    rows = sorted((row for row in results["rows"] if "lead" in row), key=lambda row: row["lead"])
    if not rows:
        return ""
    mean, bar = statistics.geometric_mean(r["lead"] for r in rows), summary.mean_lead_bar(results)
    under = summary.by_prefix([row for row in rows if not wide.SHAPE_BAR.is_met_by(row["lead"])])
    listing = ", ".join(f"{len(of)} of `{name}`" for name, of in under.items())
    return (
        f"Over {len(rows)} shapes the geometric mean of the leads is {figure('lead', mean)} (bar "
        f"{bar}: {_met(bar.is_met_by(mean))}), and the least is {figure('lead', rows[0]['lead'])}."
        + (listing and f" Under {wide.SHAPE_BAR} are {listing}.")
    )


def _steepest(rows: list[Row]) -> dict[str, tuple[float, str]]:
    """Each ladder's largest growth of the time in one step, and that step."""
    return {
        name: max(
            (after / before, f"{size} to {larger}: {duration(before)} to {duration(after)}")
            for (size, before), (larger, after) in itertools.pairwise(steps)
        )
        for name, steps in climbs(rows).items()
        if len(steps) > 1
    }


def _cliffs_sentence(results: Results) -> str:
    steepest = sorted(((*step, name) for name, step in _steepest(results["rows"]).items()))[::-1]
    cliffs = [step for step in steepest if step[0] >= ladders.MOST_GROWTH]
    listing = "; ".join(f"`{n}` {growth:.1f}× ({at})" for growth, at, n in cliffs or steepest[:1])
    if cliffs:
        return f"A step triples the time on {len(cliffs)} of {len(steepest)} ladders: {listing}."
    return listing and f"No step triples the time. The steepest is {listing}."


def _cliffs_table(results: Results) -> Table:
    calls = {name: call for name, (call, *_) in ladders.LADDERS.items()}
    side = ladders.SIDES[results["device"]]
    return [["Ladder", "Call", "Steepest step", "Growth", "Bar"]] + [
        [
            name,
            f"`{calls[name].format(n=side, k='k')}`",
            step,
            f"{growth:.2f}×",
            f"under {ladders.MOST_GROWTH}×: {_met(growth < ladders.MOST_GROWTH)}",
        ]
        for name, (growth, step) in _steepest(results["rows"]).items()
    ]


def _picture_costs(rows: list[Row]) -> list[tuple[Row, float, float]]:
    """Each picture's row, and its time over that of noise and that of the direct sum."""
    groups = summary.by_prefix([row for row in rows if "seconds" in row]).values()
    return [
        (row, row["seconds"] / of["noise"]["seconds"], row["seconds"] / of["direct"]["seconds"])
        for of in groups
        for name, row in of.items()
        if name != "direct" and {"noise", "direct"} <= set(of)
    ]


def _is_real(row: Row) -> bool:
    return bool(row["name"].endswith(("photograph", "field")))


def _pictures_sentence(results: Results) -> str:
    costs = _picture_costs(results["rows"])
    if not (real := [over_noise for row, over_noise, _ in costs if _is_real(row)]):
        return ""
    most, over_direct = max(real), max(cost[2] for cost in costs)
    return (
        f"On the photograph and the star field a large mask costs at most {most:.2f}× its time on "
        f"noise (bar {pictures.MOST_OVER_NOISE}×: {_met(most <= pictures.MOST_OVER_NOISE)}). With "
        f"stars on black too, it costs at most {over_direct:.2f}× the direct sum (bar "
        f"{pictures.MOST_OVER_DIRECT}×: {_met(over_direct <= pictures.MOST_OVER_DIRECT)})."
    )


def _pictures_table(results: Results) -> Table:
    return [["Mask and image", "Time", "Over noise", "Over the direct sum"]] + [
        [row["name"], duration(row["seconds"]), f"{over_noise:.2f}×", f"{over_direct:.2f}×"]
        for row, over_noise, over_direct in _picture_costs(results["rows"])
    ]


def _choices(rows: list[Row]) -> Table:
    weighed = sorted((row for row in rows if "regret" in row), key=lambda row: -row["regret"])
    return [["Row", "Chosen", "Best", "The choice's time over the best"]] + [
        [row["name"], ", ".join(row["chosen"]), row["best"], f"{row['regret']:.2f}×"]
        for row in weighed
    ]


_SENTENCES = {
    "cases": lambda _: "",
    "workloads": _workloads_sentence,
    "sweep": _sweep_sentence,
    "wide": _wide_sentence,
    "photos": _wide_sentence,
    "cliffs": _cliffs_sentence,
    "pictures": _pictures_sentence,
}
_TABLES = {
    "sweep": _sweep_table,
    "wide": _sweep_table,
    "photos": _sweep_table,
    "cliffs": _cliffs_table,
    "pictures": _pictures_table,
}
