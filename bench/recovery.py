"""What a death, a join and an idle resize cost the members of a job."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import contenders
from contenders import SHM, Figures
from report import Row, Table, Target

if TYPE_CHECKING:
    from scenarios import Bench

RANKS = 4
ELASTIC = ("--elastic", f"{RANKS - 1}:{RANKS}")
PAUSE_LIMIT_MS = 50
LARGE_VICTIM_MIB = 1024

# Without the second, MPI_Finalize waits for the dead rank.
ULFM = "--with-ft ulfm --mca async_mpi_finalize 1"


def _killing(victim: int, mib: int, job: Callable[[list[str]], Figures]) -> Figures:
    with tempfile.NamedTemporaryFile(prefix="covey-bench-") as time_of_death:
        return job([str(victim), time_of_death.name, str(mib)])


def death(bench: Bench) -> Table:
    title = f"From SIGKILL to the first good allreduce on every survivor, of {RANKS} ranks"
    table = Table("recovery", title, "ms")

    def covey(arguments: list[str]) -> Figures:
        program = [bench.covey.program("bench_recovery"), *arguments]
        return bench.covey.run_program(SHM, RANKS, program, [*ELASTIC, "--max-restarts", "0"])

    def open_mpi(arguments: list[str]) -> Figures:
        mpi = bench.peers.mpi("openmpi")
        program = [mpi.compile("recovery", "survivor_mpi.c"), *arguments]
        options = f"{ULFM} {contenders.open_mpi_placement(RANKS, pinned=False)}"
        return mpi.run_program(options, RANKS, program)

    for victim, mib in ((0, 0), (RANKS - 1, 0), (RANKS - 1, LARGE_VICTIM_MIB)):
        jobs = {"Covey": covey, "Open MPI": open_mpi}
        runners = {name: partial(_killing, victim, mib, job) for name, job in jobs.items()}
        results = bench.take_turns(table, runners, bench.rounds)
        samples = {name: [run["recovery"] * 1e3 for run in runs] for name, runs in results.items()}
        label = f"rank {victim} dies" + (f" with {mib} MiB" if mib else "")
        table.rows.append(Row(label, samples, Target("Covey", ["Open MPI"], 5)))
    table.notes.append("Open MPI runs with ULFM: it revokes the communicator, and shrinks it.")
    table.notes.append("The job is 1.2 s old. In its first second, Covey takes longer.")
    return table


def _resize(bench: Bench, table: Table, ranks: int, mode: str, *options: str) -> list[Figures]:
    program = [bench.covey.program("bench_resize"), mode]
    runner = partial(bench.covey.run_program, SHM, ranks, program, options)
    return bench.take_turns(table, {"Covey": runner}, bench.rounds)["Covey"]


def join(bench: Bench) -> Table:
    table = Table("recovery", "The members' longest pause while a process starts and joins", "ms")
    pauses = [run["pause"] * 1e3 for run in _resize(bench, table, RANKS, "join", *ELASTIC)]
    table.rows.append(Row(f"{RANKS - 1} to {RANKS} ranks", {"Covey": pauses}, limit=PAUSE_LIMIT_MS))
    return table


def idle(bench: Bench) -> Table:
    title = "A covey_resize with nothing to do, against an 8-byte allreduce"
    table = Table("recovery", title, "microseconds")
    for ranks in (2, RANKS):
        runs = _resize(bench, table, ranks, "idle")
        samples = {name: [run[name] * 1e6 for run in runs] for name in ("resize", "allreduce")}
        table.rows.append(Row(f"{ranks} ranks", samples, Target("resize", ["allreduce"], 0.5)))
    return table
