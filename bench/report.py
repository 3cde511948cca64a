"""Results, their verdicts, and how they are printed."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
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

    def met(self) -> bool | None:
        medians, ratio = self.medians(), self.ratio()
        if self.limit is not None and len(medians) == len(self.samples):
            return all(medians[name] < self.limit for name in medians.keys() - self.remarks)
        if self.target is not None and ratio is not None:
            return ratio >= self.target.ratio
        return None


@dataclass(frozen=True)
class Sweep:
    """One operation at several sizes, judged by the geometric mean of its speeds."""

    label: str
    sizes: Sequence[Row]
    target: float

    def ratio(self) -> float | None:
        ratios = [ratio for row in self.sizes if (ratio := row.ratio()) is not None]
        return statistics.geometric_mean(ratios) if len(ratios) == len(self.sizes) else None

    def met(self) -> bool | None:
        ratio = self.ratio()
        return None if ratio is None else ratio >= self.target


@dataclass
class Table:
    scenario: str
    title: str
    unit: str
    rows: list[Row | Sweep] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)


def _number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def _speed(ratio: float | None) -> str:
    return "-" if ratio is None else f"{ratio:.2f}x"


def _verdict(row: Row | Sweep, target: str) -> Cells:
    return {"target": target, "met": {True: "yes", False: "NO", None: "-"}[row.met()]}


def _figures(row: Row) -> Cells:
    medians = row.medians()
    cells = {name: _number(medians.get(name)) for name in row.samples}
    return cells | ({"speed": _speed(row.ratio())} if row.target else {})


def _cells(row: Row | Sweep) -> Cells:
    if isinstance(row, Sweep):
        speeds = {size.label: _speed(size.ratio()) for size in row.sizes if size.label}
        mean = {"mean": _speed(row.ratio())}
        return {"": row.label} | speeds | mean | _verdict(row, _speed(row.target))
    target = _speed(row.target.ratio) if row.target else f"< {row.limit:g}"
    return {"": row.label} | _figures(row) | _verdict(row, target)


def _grid(rows: Sequence[Cells]) -> list[str]:
    if not rows:
        return []
    names = max((list(row) for row in rows), key=len)
    grid = [names, *([row.get(name, "") for name in names] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*grid)]
    return ["".join(cell.rjust(width + 2) for cell, width in zip(row, widths)) for row in grid]


def as_text(table: Table, *, times: bool = False) -> str:
    """A sweep shows only its speeds, unless `times` asks for what they come from."""
    lines = [f"{table.title} ({table.unit})"]
    if sweeps := [row for row in table.rows if isinstance(row, Sweep)]:
        sizes = [{"": f"{s.label} {row.label}"} | _figures(row) for s in sweeps for row in s.sizes]
        lines = [*lines, *_grid(sizes), ""] if times else []
        lines.append(f"{table.title} (speed at each size, and its geometric mean)")
    lines += _grid([_cells(row) for row in table.rows])
    lines += [f"  Note: {note}" for note in table.notes]
    lines += [f"  FAILED: {failure}" for failure in table.failures]
    return "\n".join(lines)


def _row_json(row: Row | Sweep) -> dict[str, object]:
    common: dict[str, object] = {"label": row.label, "speed": row.ratio(), "met": row.met()}
    if isinstance(row, Sweep):
        return common | {"target": row.target, "sizes": [_row_json(size) for size in row.sizes]}
    return common | {
        "target": row.target.ratio if row.target else None,
        "limit": row.limit,
        "medians": row.medians(),
        "samples": row.samples,
    }


def as_json(table: Table) -> dict[str, object]:
    return {**vars(table), "rows": [_row_json(row) for row in table.rows]}


def summary(tables: Sequence[Table]) -> str:
    verdicts = [row.met() for table in tables for row in table.rows]
    met, missed, unknown = (verdicts.count(verdict) for verdict in (True, False, None))
    return (
        "speed: how many times as fast as the fastest rival Covey was.\n"
        f"Targets: {met} met, {missed} missed, {unknown} not judged."
    )
