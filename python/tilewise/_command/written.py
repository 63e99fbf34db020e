"""Matrices as people type them, and as spreadsheets save them."""

import codecs
import csv
import math
import re

import numpy as np

from tilewise._command.failure import Failure
from tilewise._types import Array

MATRIX_COLUMNS = ("m00", "m01", "m02", "m10", "m11", "m12")
_CLOSERS = {"[": "]", "(": ")", "{": "}"}
_DEEPEST = 12
_NUMBER = re.compile(r"[+-]?((\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?|inf(inity)?|nan)", re.I | re.A)
_COMMA_IN_NUMBER = "a comma seems to be part of a number; write 0.5 and 1000, not 0,5 and 1,000"
# Text pasted from a document or a spreadsheet has other spaces, line ends and minus signs.
_PLAIN = str.maketrans("\r\u00a0\ufeff\u2212\u2013", "\n  --")


def looks_written(text: str) -> bool:
    text = text.translate(_PLAIN).replace("\t", " ")
    if re.search(r"\.([a-z]{3}|h5)|\*", text, re.I):  # No number has an extension.
        return False
    return bool(re.search(r"[,;\n\[({]|^[ +.-]*(\d|$|(inf|infinity|nan)( |$))", text, re.I))


def parse_matrix(text: str) -> Array:
    text = text.translate(_PLAIN).replace("\t", " ").strip()
    if not re.search(r"[\[({]", text):
        _refuse_two_readings(text)
    return np.atleast_2d(_Parser(text).group(0, ""))


def parse_table(contents: bytes) -> Array:
    """A text file, with a matrix or with the matrices that `align` wrote."""
    is_wide = contents.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = contents.decode("utf-16" if is_wide else "utf-8-sig", "replace").translate(_PLAIN)
    lines = [line for line in text.split("\n") if not re.match(r'\s*("?[#%]|"?sep=|$)', line)]
    headings = re.findall(r"\w+", "".join(lines[:1]))
    if tuple(headings[-6:]) != MATRIX_COLUMNS:
        return _cells(lines)
    indices, entries = np.split(_cells(lines[1:]), [-6], 1)
    batch = [len({*column}) for column in indices.T]
    is_whole = math.prod(batch) == len(entries) and len(batch) + 6 == len(headings)
    if not is_whole or not np.array_equal(indices, list(np.ndindex(*batch))):
        raise Failure("its matrices must stand in the order of their images, with none left out")
    return entries.reshape(*batch, 2, 3)


def _cells(lines: list[str]) -> Array:
    """Where tabs, semicolons or quotes set cells apart, a comma is a decimal point."""
    text = "\n".join(lines)
    delimiter = next((each for each in "\t;" if each in text), "," if '"' in text else None)
    if delimiter is None or re.search(r"[\[({]|[\d,] +[\d+.-]", text):
        return parse_matrix(re.sub(r"^[, ]+$|[, ]+$", "", text.replace('"', ""), flags=re.M))
    rows = [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=delimiter)]
    rows = [row for row in rows if any(row)]
    while rows and not any(row[-1] for row in rows):
        rows = [row[:-1] for row in rows]
    with_commas = [cell for row in rows for cell in row if "," in cell]
    may_be_thousands = all(re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", cell) for cell in with_commas)
    if with_commas and (may_be_thousands or "." in text):
        raise Failure(f'the comma of "{with_commas[0]}" may mark thousands; save plain numbers')
    if not all(map(all, rows)):
        raise Failure(f"row {[*map(all, rows)].index(False) + 1} has an empty cell; fill it in")
    return parse_matrix("[" + "\n".join(" ".join(row) for row in rows).replace(",", ".") + "]")


def _refuse_two_readings(text: str) -> None:
    """Of a matrix without brackets."""
    cells = re.split(r"\s*[;\n]\s*", text.rstrip("; \n"))
    if all(re.fullmatch(r"-?0,\d*[1-9]", cell) for cell in cells) or (
        ";" in text and "," in text and all(re.fullmatch(r"[+-]?\d+(,\d+)?", c) for c in cells)
    ):
        raise Failure(
            "it is ambiguous, as its commas may be decimal points; write 0.5 for 0,5, or put "
            "brackets around it if they part the columns"
        )
    slashes = re.findall(" ?/ ?", text)
    entries = re.split("[ ,;\n]+", re.sub(" */ *", "/", text.rstrip(",; \n")))
    if len(entries) > 1 and "/" in entries[-1] and slashes[-1] not in slashes[:-1]:
        raise Failure(
            "it is ambiguous; write [1 2 1] / 4 to divide all entries, or [1 2 1/4] for the last"
        )


def _stacked(elements: list[Array]) -> Array:
    for place, element in enumerate(elements):
        shape, first = np.shape(element), np.shape(elements[0])
        if shape != first and len(shape) == len(first) == 1:
            lengths = f"row {place + 1} has a length of {shape[0]}, and row 1 of {first[0]}"
            raise Failure(f"it is ragged: {lengths}")
        if shape != first:
            raise Failure(f"it is ragged: a part of shape {shape} follows one of shape {first}")
    return np.array(elements)


class _Parser:
    def __init__(self, text: str) -> None:
        self.text, self.at = text, 0

    def group(self, depth: int, closer: str) -> Array:
        """All that stands before `closer`, or before the end at depth 0."""
        if depth > _DEEPEST:
            raise Failure("its brackets are nested too deeply")
        self.take("[ \n]*")
        result = self.groups(depth) if self.next() in _CLOSERS else self.rows()
        if self.next() != closer:
            raise self.unexpected() if self.next() else Failure(f"a closing '{closer}' is missing")
        self.at += len(closer)
        return result

    def groups(self, depth: int) -> Array:
        elements = []
        while opener := self.take(r"[\[({]?"):
            elements.append(self.divided(self.group(depth + 1, _CLOSERS[opener])))
            self.take("[,; \n]*")
        # The outermost brackets are optional, so they add no axis.
        return elements[0] if depth == 0 and len(elements) == 1 else _stacked(elements)

    def rows(self) -> Array:
        """One row alone is a vector, so that brackets around several such make a matrix."""
        rows, gaps = [], []
        while self.next() not in "])}":
            rows.append(np.array(self.row()))
            gaps.append(self.take("[; \n]*"))
            if gaps[-1].count(";") > 1:
                raise Failure(f"row {len(rows) + 1} is empty")
        if not rows:
            raise Failure("it is empty")
        matrix = _stacked(rows)
        if all(any(ending not in gap for gap in gaps[:-1]) for ending in ";\n"):
            raise Failure(
                "both semicolons and line breaks end its rows; put spaces or commas within a row"
            )
        return matrix[0] if len(rows) == 1 else matrix

    def row(self) -> list[float]:
        values, gaps = [], set()
        while True:
            values.append(self.divided(self.number()))
            gap = self.take(" *,? *")
            if self.next() in "])};\n":
                return values
            gaps.add(gap if "," in gap else " ")
            has_leading_zero = gap == "," and re.match(r"0\d", self.text[self.at : self.at + 2])
            if has_leading_zero or {",", " "} <= gaps:
                raise Failure(_COMMA_IN_NUMBER)

    def divided(self, value: Array) -> Array:
        """By the 9 of "1/9" or "[1 1 1] / 9"."""
        if not self.take("( */ *)?"):
            return value
        with np.errstate(all="ignore"):
            return np.divide(value, self.number())

    def number(self) -> float:
        word = self.take(r"[^ \n,;/\[\](){}]*")
        if not word:
            raise self.unexpected()
        if not _NUMBER.fullmatch(word):
            raise Failure(f'"{word[:20]}" is not a real number')
        if math.isinf(float(word)) and "n" not in word.lower():
            raise Failure(f"{word[:20]} is beyond the range of float64")
        return float(word)

    def next(self) -> str:
        return self.text[self.at : self.at + 1]

    def take(self, pattern: str) -> str:
        """Move past what the pattern matches, which may be nothing."""
        found = re.compile(pattern).match(self.text, self.at)
        assert found
        self.at = found.end()
        return found[0]

    def unexpected(self) -> Failure:
        if self.next() in ",":
            return Failure(
                f"a number is missing {'before a comma' if self.next() else 'at its end'}"
            )
        return Failure(f'"{self.text[self.at : self.at + 20]}" is not expected there')
