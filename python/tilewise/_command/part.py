"""What a writer is told about a result."""

import dataclasses
from collections.abc import Callable
from typing import Any

from tilewise._command.source import Key, Labels, Shape
from tilewise._types import Array

Write = Callable[[Key, list[Array]], None]
"""Takes the next items of each part, and their place in the batch."""


@dataclasses.dataclass(eq=False)
class Part:
    """One array of a result."""

    name: str
    role: str
    batch: Shape
    item: Shape
    dtype: str
    labels: Labels = dataclasses.field(default_factory=Labels)
    depth: Any = None
    """The type of the images, if it is a picture made from them."""
    columns: tuple[str, ...] = ()
    """In a table, if it is a measurement."""
    has_batch: bool = True
    """False if one item serves the whole batch."""

    @property
    def shape(self) -> Shape:
        return self.batch + self.item

    @property
    def page(self) -> Shape:
        """An item with at least rows and columns."""
        return self.item + (1,) * (2 - len(self.item))

    def place(self, key: Key) -> Key:
        return key if self.has_batch else ()
