"""Covey beside Gloo, both through torch.distributed."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping, Sequence

import binding
from contenders import SHM, SOURCES, Covey, Figures, Link
from report import Row, Table, Target

BATCH_SECONDS = 0.06
BACKENDS = {"Covey": ("covey", SHM), "Gloo": ("gloo", Link("gloo", "gloo"))}


def run(covey: Covey, name: str, ranks: int, sizes: Sequence[int]) -> Figures:
    backend, link = BACKENDS[name]
    with tempfile.TemporaryDirectory(prefix="covey-bench-") as folder:
        arguments = backend, f"{folder}/store", str(BATCH_SECONDS), *map(str, sizes)
        program = [binding.interpreter(), "-B", str(SOURCES / "torch_loop.py"), *arguments]
        return covey.run_program(link, ranks, program)


def add_rows(
    table: Table, labels: Mapping[int, str], results: Mapping[str, Sequence[Figures]]
) -> None:
    def add(label: str, figure: str, ratio: float) -> None:
        samples = {name: [one[figure] * 1e6 for one in runs] for name, runs in results.items()}
        table.rows.append(Row(label, samples, Target("Covey", ["Gloo"], ratio)))

    for size, label in labels.items():
        add(label, f"allreduce:{size}", 10 if size <= 256 << 10 else 2 if size >= 64 << 20 else 1)
    add("DDP step", "ddp", 1)
    table.notes.append(
        "Allreduce is in place. The DDP step is of a transformer of 3.2 million parameters, "
        "on 64 tokens and one thread for each rank."
    )
