"""Measurements besides throughput. Each gives findings: a value set against a reference."""

from typing import Any

from bench.summary import Row


def finding(
    what: str,
    value: float,
    against: str,
    reference: float,
    most: float | None = None,
    unit: str = "seconds",
) -> Row:
    """`most` is the bar: the largest ratio of value to reference that meets it."""
    return {
        "what": what,
        "value": value,
        "unit": unit,
        "against": against,
        "reference": reference,
        "most": most,
    }


def findings_of(what: str, answer: dict[str, Any]) -> list[Row]:
    """Unpacks a worker's answer, or reports its error under the name `what`."""
    return [{"what": what, **answer}] if "error" in answer else list(answer["findings"])
