"""Covey against itself: no type, placement or size should be much slower than the next."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from contenders import SHM, Link
from report import Row, Table, Target
from sizes import SIZES, size_label

if TYPE_CHECKING:
    from scenarios import Bench

BATCH_SECONDS = 0.02
PLAIN = "f32"
VARIANTS = {
    "bf16": ("allreduce+bf16", 0.8),
    "f16": ("allreduce+f16", 0.8),
    "in place": ("allreduce+inplace", 1),
}

HUGE_FACTOR = 10
HUGE_RATIO = 0.87  # at most 15% more time for each byte

CLIFF_BATCH_SECONDS = 0.002
CLIFF = 1.5


def variants(bench: Bench) -> Table:
    title = "Allreduce of as many bytes in other ways than float32 out of place, 2 ranks"
    table = Table("variants", title, "microseconds")
    sizes = bench.sizes or SIZES
    tasks = {PLAIN: "allreduce"} | {name: task for name, (task, _) in VARIANTS.items()}
    arguments = ["time", ",".join(tasks.values()), str(BATCH_SECONDS), *map(str, sizes)]
    runs = bench.take_turns(table, {"Covey": partial(bench.covey.run, SHM, 2, arguments)})["Covey"]
    for name, (_, ratio) in VARIANTS.items():
        for size in sizes:
            samples = {n: [run[f"{tasks[n]}:{size}"] * 1e6 for run in runs] for n in (name, PLAIN)}
            table.rows.append(Row(size_label(size), samples, Target(name, [PLAIN], ratio)))
    return table


def huge(bench: Bench) -> Table:
    table = Table("huge", "Allreduce of a message ten times as long, 2 ranks", "ms for each GB")
    large = max(bench.sizes or SIZES)
    sizes = (HUGE_FACTOR * large, large)
    arguments = ["time", "allreduce", str(BATCH_SECONDS), *map(str, sizes)]
    runs = bench.take_turns(table, {"Covey": partial(bench.covey.run, SHM, 2, arguments)})["Covey"]
    samples = {size_label(n): [run[f"allreduce:{n}"] * 1e12 / n for run in runs] for n in sizes}
    subject, rival = samples
    table.rows.append(Row(subject, samples, Target(subject, [rival], HUGE_RATIO)))
    return table


def fine_sizes(least: int, most: int) -> list[int]:
    """Each power of two, an element to either side, and three sizes, two odd, up to the next."""
    sizes = {least, most}
    for power in (1 << n for n in range(3, most.bit_length())):
        quarter = power // 16 * 4
        sizes |= {power - 4, power, power + 4}
        sizes |= {power + quarter + 4, power + 2 * quarter, power + 3 * quarter - 4}
    return sorted(size for size in sizes if least <= size <= most)


def steps(sizes: Sequence[int], times: Sequence[float]) -> list[float]:
    """How much longer each takes than the next larger, or than its bytes at the last one's rate.

    Padding a message, or cutting it up, would cost no more than those; so above 1 is a waste.
    """
    over_next = [time / following for time, following in zip(times, times[1:])]
    rates = [time / size for size, time in zip(sizes, times)]
    over_last = [rate / last for last, rate in zip(rates, rates[1:])]
    return [max(pair) for pair in zip([*over_next, 0], [0, *over_last])]


def cliffs(bench: Bench, link: Link) -> Table:
    measured = bench.sizes or SIZES
    sizes = fine_sizes(measured[0], measured[-1])
    title = f"The steepest steps among allreduces of {len(sizes)} sizes, 2 ranks on {link.label}"
    table = Table(f"cliffs-{link.label}", title, "microseconds")
    arguments = ["time", "allreduce", str(CLIFF_BATCH_SECONDS), *map(str, sizes)]
    runs = bench.take_turns(table, {"Covey": partial(bench.covey.run, link, 2, arguments)})["Covey"]
    if not runs:
        return table

    # Steps are taken within a round, since the machine's speed changes between rounds.
    times = [[run[f"allreduce:{size}"] * 1e6 for size in sizes] for run in runs]
    rounds = [steps(sizes, one) for one in times]
    rows = {
        size: Row(size_label(size), {"time": list(time), "step": list(step)}, None, CLIFF, ["time"])
        for size, time, step in zip(sizes, zip(*times), zip(*rounds))
    }
    steepest = {
        max((n for n in sizes if low < n <= high), key=lambda n: _median_step(rows[n]))
        for low, high in zip(measured, measured[1:])
    }
    table.rows += [row for size, row in rows.items() if size in steepest or not row.met()]
    table.details += rows.values()
    table.notes.append(
        "A step is the time over that of the next larger size, or the time per byte over that of "
        "the next smaller. Shown: the steepest between each two usual sizes, and every cliff."
    )
    return table


def _median_step(row: Row) -> float:
    return statistics.median(row.samples["step"])
