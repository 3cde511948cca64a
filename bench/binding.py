"""What the Python package adds to a call, and the interpreter that has it."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from contenders import INSTALL_SECONDS, SOURCES, Figures
from processes import run
from report import Row, Table

SIZES = (8, 1 << 10, 16 << 10)
ADDED_MICROSECONDS = 2
INTERRUPT_MICROSECONDS = 100_000


@functools.cache
def interpreter() -> str:
    """A Python with this checkout's wheel, NumPy and PyTorch."""
    command = [str(SOURCES.parent / "dev"), "python", "-c", "import sys; print(sys.executable)"]
    return run(command, INSTALL_SECONDS).splitlines()[-1]


def program() -> list[str]:
    return [interpreter(), "-B", str(SOURCES / "numpy_loop.py")]


def add_rows(
    table: Table, labels: dict[int, str], c: Sequence[Figures], numpy: Sequence[Figures]
) -> None:
    for size, label in labels.items():
        native, bound = ([one[f"allreduce:{size}"] * 1e6 for one in runs] for runs in (c, numpy))
        samples = {"C": native, "NumPy": bound, "added": [b - n for n, b in zip(native, bound)]}
        table.rows.append(Row(label, samples, limit=ADDED_MICROSECONDS, remarks=("C", "NumPy")))
    worst = [one["interrupt"] * 1e6 for one in numpy]
    table.rows.append(Row("Ctrl-C, at worst", {"NumPy": worst}, limit=INTERRUPT_MICROSECONDS))
