"""How well staging overlaps copies with an allreduce, on a fake device with a fixed copy rate."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from contenders import SHM, TCP_TLS, Covey, Figures
from report import Row, Table

SIZE = 256 << 20
BYTES_PER_SECOND = 500_000_000
MOST_RATIO = 1.25
MOST_PINNED = 64 << 20


def runners(covey: Covey, size: int) -> dict[str, Callable[[], Figures]]:
    arguments = [str(size), str(BYTES_PER_SECOND)]

    def measure(run: Callable[[], Figures]) -> Figures:
        return {**run(), "copy": size / BYTES_PER_SECOND}

    return {
        link.label: partial(measure, partial(covey.run_built, link, 2, "bench_staged", arguments))
        for link in (SHM, TCP_TLS)
    }


def add_rows(table: Table, results: Mapping[str, Sequence[Figures]]) -> None:
    stages = {"one copy, s": "copy", "on the host, s": "host", "staged, s": "staged"}
    for label, runs in results.items():
        samples = {column: [run[figure] for run in runs] for column, figure in stages.items()}
        samples["ratio"] = [run["staged"] / max(run["copy"], run["host"]) for run in runs]
        table.rows.append(Row(label, samples, limit=MOST_RATIO, remarks=tuple(stages)))
    pinned = [run["pinned"] / MOST_PINNED for runs in results.values() for run in runs]
    table.rows.append(Row("pinned, of 64 MiB", {"ratio": pinned}, limit=1))
