"""Results, their verdicts, and how they are printed."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field

Samples = dict[str, list[float]]  # by column, one value for each round


@dataclass(frozen=True)
class Target:
    """How many times as fast as the fastest rival the subject must be."""

    subject: str
    rivals: Sequence[str]
    ratio: float
    higher_is_faster: bool = False


@dataclass(frozen=True)
class Row:
    label: str
    samples: Samples
    target: Target | None = None
    limit: float | None = None  # in place of a target: every column must stay under this

    def medians(self) -> dict[str, float]:
        return {name: statistics.median(values) for name, values in self.samples.items() if values}

    def ratio(self) -> float | None:
        """None unless every rival ran: beating only those that did would prove nothing."""
        target, medians = self.target, self.medians()
        if target is None or any(name not in medians for name in (target.subject, *target.rivals)):
            return None
        rivals = [medians[name] for name in target.rivals]
        if target.higher_is_faster:
            return medians[target.subject] / max(rivals)
        return min(rivals) / medians[target.subject]

    def met(self) -> bool | None:
        medians, ratio = self.medians(), self.ratio()
        if self.limit is not None and len(medians) == len(self.samples):
            return max(medians.values()) < self.limit
        if self.target is not None and ratio is not None:
            return ratio >= self.target.ratio
        return None


@dataclass
class Table:
    scenario: str
    title: str
    unit: str
    rows: list[Row] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)


def _number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def _cells(row: Row) -> dict[str, str]:
    medians, ratio = row.medians(), row.ratio()
    cells = {"": row.label} | {name: _number(medians.get(name)) for name in row.samples}
    if row.target is not None:
        cells["speed"] = "-" if ratio is None else f"{ratio:.2f}x"
        cells["target"] = f"{row.target.ratio:.2f}x"
    else:
        cells["target"] = f"< {row.limit:g}"
    cells["met"] = {True: "yes", False: "NO", None: "-"}[row.met()]
    return cells


def as_text(table: Table) -> str:
    rows = [_cells(row) for row in table.rows]
    grid = [list(rows[0]), *(list(row.values()) for row in rows)] if rows else []
    widths = [max(map(len, column)) for column in zip(*grid)]
    lines = [f"{table.title} ({table.unit})"]
    lines += ["".join(cell.rjust(width + 2) for cell, width in zip(row, widths)) for row in grid]
    lines += [f"  Note: {note}" for note in table.notes]
    lines += [f"  FAILED: {failure}" for failure in table.failures]
    return "\n".join(lines)


def as_json(table: Table) -> dict[str, object]:
    rows = [
        {
            "label": row.label,
            "medians": row.medians(),
            "samples": row.samples,
            "speed": row.ratio(),
            "target": row.target.ratio if row.target else None,
            "limit": row.limit,
            "met": row.met(),
        }
        for row in table.rows
    ]
    return {**vars(table), "rows": rows}


def summary(tables: Sequence[Table]) -> str:
    verdicts = [row.met() for table in tables for row in table.rows]
    met, missed, unknown = (verdicts.count(verdict) for verdict in (True, False, None))
    return (
        "speed: how many times as fast as the fastest rival Covey was.\n"
        f"Targets: {met} met, {missed} missed, {unknown} not judged."
    )
