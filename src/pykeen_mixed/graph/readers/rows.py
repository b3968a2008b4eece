"""What every reader returns: three columns of labels, and where each row came from."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from pykeen_mixed.wording import count

ROLES = ("head", "relation", "tail")


@dataclass
class SourceRows:
    """Rows in the order of their source, repeats included."""

    origin: str
    """What messages call the source."""
    table: pa.Table
    """String columns named as ``ROLES``, and ``label``, ``true`` or ``negated`` if the source has such a column."""
    numbers: np.ndarray
    """Each row's line in a text file, or its position in a table, counted from 1."""
    unit: str = "line"
    guessed: bool = False
    """Whether nothing but their order says which column is which."""
    notes: list[str] = field(default_factory=list)
    header: list[str] = field(default_factory=list)
    """The names of all columns, if the source has any."""
    names: dict[str, str] = field(default_factory=dict)
    """What the source calls its entities, by label."""
    kinds: dict[str, str] = field(default_factory=dict)

    def place(self, row: int) -> str:
        """Name a row for a message."""
        return f"{self.origin}: {self.unit} {self.numbers[row]}"

    def skip(self, mask: Any, kind: str) -> None:
        """Remove the marked rows, and say so."""
        mask = np.asarray(mask)
        if mask.any():
            self.note_skipped(self.numbers[mask], kind)
            self.table, self.numbers = self.table.filter(~mask), self.numbers[~mask]

    def note_skipped(self, numbers: np.ndarray, kind: str) -> None:
        """Say that the rows with these numbers, if any, were left out."""
        if len(numbers):
            where = f"{'first at ' if len(numbers) > 1 else ''}{self.unit} {numbers.min()}"
            self.notes.append(f"Skipped {count(len(numbers), kind)} ({where}).")
