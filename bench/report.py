"""Results, their verdicts, and how they are printed."""

from __future__ import annotations

import itertools
import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

Samples = dict[str, list[float]]  # by column, one value for each round
Cells = dict[str, str]  # by column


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
    remarks: Sequence[str] = ()  # columns that the limit leaves out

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

    def has_goal(self) -> bool:
        return self.target is not None or self.limit is not None

    def met(self) -> bool | None:
        medians, ratio = self.medians(), self.ratio()
        if self.limit is not None and len(medians) == len(self.samples):
            return all(medians[name] < self.limit for name in medians.keys() - self.remarks)
        if self.target is not None and ratio is not None:
            return ratio >= self.target.ratio
        return None


@dataclass(frozen=True)
class Sweep:
    """One operation at several sizes, each of which must meet its own target."""

    label: str
    sizes: Sequence[Row]

    def ratio(self) -> float | None:
        ratios = [ratio for row in self.sizes if (ratio := row.ratio()) is not None]
        return statistics.geometric_mean(ratios) if len(ratios) == len(self.sizes) else None

    def met(self) -> bool | None:
        return None if self.ratio() is None else all(row.met() for row in self.sizes)


@dataclass
class Table:
    scenario: str
    title: str
    unit: str
    rows: list[Row | Sweep] = field(default_factory=list)
    details: list[Row] = field(default_factory=list)  # what the rows were chosen from
    notes: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)


def _number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def speed_digits(ratio: float) -> str:
    """Rounded down, so that a speed that misses its target never reads as equal to it."""
    return f"{math.floor(ratio * 100 + 1e-9) / 100:.2f}"


def _speed(ratio: float | None) -> str:
    return "-" if ratio is None else f"{speed_digits(ratio)}x"


def _verdict(row: Row | Sweep) -> Cells:
    return {"met": {True: "yes", False: "NO", None: "-"}[row.met()]}


def _cells(row: Row) -> Cells:
    medians = row.medians()
    cells = {"": row.label} | {name: _number(medians.get(name)) for name in row.samples}
    if row.target:
        cells |= {"speed": _speed(row.ratio()), "target": _speed(row.target.ratio)}
    elif row.limit is not None:
        cells |= {"target": f"< {row.limit:g}"}
    return cells | (_verdict(row) if row.has_goal() else {})


def _marked(row: Row) -> str:
    """Its speed and its target, with the sign that is true between them."""
    ratio = row.ratio()
    if ratio is None or row.target is None:
        return "-"
    return f"{speed_digits(ratio)} {'>' if row.met() else '<'} {row.target.ratio:.1f}"


def _sweep_cells(sweep: Sweep, labels: Sequence[str]) -> Cells:
    """A call that has no size goes in the first column."""
    speeds = dict.fromkeys(labels, "") | {r.label or labels[0]: _marked(r) for r in sweep.sizes}
    return {"": sweep.label} | speeds | {"mean": _speed(sweep.ratio())} | _verdict(sweep)


def _grid(rows: Iterable[Cells]) -> list[str]:
    """With a new heading wherever the columns change."""
    lines: list[str] = []
    for names, alike in itertools.groupby(rows, key=list):
        grid = [names, *(list(row.values()) for row in alike)]
        widths = [max(map(len, column)) + 2 for column in zip(*grid)]
        lines += [""] if lines else []
        lines += ["".join(cell.rjust(width) for cell, width in zip(row, widths)) for row in grid]
    return lines


def as_text(table: Table, *, times: bool = False) -> str:
    """Details, and the times behind a sweep's speeds, show only if `times` asks for them."""
    lines = [f"{table.title} ({table.unit})"]
    if times and table.details:
        lines += [*_grid(map(_cells, table.details)), ""]
    if sweeps := [row for row in table.rows if isinstance(row, Sweep)]:
        sizes = [_cells(row) | {"": f"{s.label} {row.label}"} for s in sweeps for row in s.sizes]
        lines = [*lines, *_grid(sizes), ""] if times else []
        lines.append(f"{table.title} (speed against target at each size, and geometric mean)")
        labels = dict.fromkeys(row.label for s in sweeps for row in s.sizes if row.label)
        lines += _grid(_sweep_cells(sweep, list(labels) or ["speed"]) for sweep in sweeps)
    lines += _grid(_cells(row) for row in table.rows if isinstance(row, Row))
    lines += [f"  Note: {note}" for note in table.notes]
    lines += [f"  FAILED: {failure}" for failure in table.failures]
    return "\n".join(lines)


def _row_json(row: Row | Sweep) -> dict[str, object]:
    common: dict[str, object] = {"label": row.label, "speed": row.ratio(), "met": row.met()}
    if isinstance(row, Sweep):
        return common | {"sizes": [_row_json(size) for size in row.sizes]}
    return common | {
        "subject": row.target.subject if row.target else None,
        "target": row.target.ratio if row.target else None,
        "limit": row.limit,
        "medians": row.medians(),
        "samples": row.samples,
    }


def as_json(table: Table) -> dict[str, object]:
    rows, details = ([_row_json(row) for row in part] for part in (table.rows, table.details))
    return {**vars(table), "rows": rows, "details": details}


def summary(tables: Sequence[Table]) -> str:
    rows = [row for table in tables for row in table.rows]
    cells = [cell for row in rows for cell in (row.sizes if isinstance(row, Sweep) else [row])]
    verdicts = [cell.met() for cell in cells if cell.has_goal()]
    met, missed, unknown = (verdicts.count(verdict) for verdict in (True, False, None))
    return (
        "speed: how many times as fast as the fastest rival Covey was.\n"
        f"Targets: {met} met, {missed} missed, {unknown} not judged."
    )
