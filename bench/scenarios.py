"""What is measured, against whom, and the target for each."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import binding
import contenders
import mlx_peer
import paths
import pytorch
import recovery
import staging
from contenders import QUIC, SHM, TCP_CLEAR, TCP_TLS, Covey, Figures, Link, Peers, UnavailableError
from network import cause_of, shaped_hosts, two_hosts
from processes import RunError, say
from report import Row, Samples, Sweep, Table, Target

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
SIZES = (8, KIB, 16 * KIB, 256 * KIB, 4 * MIB, 64 * MIB)
SWEEP_SIZES = (*SIZES[:-1], 32 * MIB)
SCRATCH_SIZES = (32 * MIB, 128 * MIB)

COLLECTIVES = (
    *("allreduce", "broadcast", "reduce", "scan", "exscan"),
    *("allgather", "reduce_scatter", "alltoall", "gather", "scatter"),
    *("allgatherv", "reduce_scatterv", "alltoallv", "gatherv", "scatterv"),
)
OPERATIONS = (*COLLECTIVES, "barrier", "pingpong")

BATCH_SECONDS = 0.04
SWEEP_BATCH_SECONDS = 0.006
STREAM_BYTES = 16 * MIB
STREAM_BATCH_SECONDS = 0.3
IPERF3_SECONDS = 1
IDLE_SECONDS = 3
MAXRSS_PER_MIB = MIB if sys.platform == "darwin" else KIB

Runner = Callable[[], Figures]


def size_label(size: int) -> str:
    for unit, name in ((GIB, "GiB"), (MIB, "MiB"), (KIB, "KiB")):
        if size % unit == 0:
            return f"{size // unit} {name}"
    return f"{size} B"


def interleave(
    table: Table, runners: Mapping[str, Runner], rounds: int
) -> dict[str, list[Figures]]:
    """Runs each once in every round, with a different one first. One that fails has no figures."""
    results: dict[str, list[Figures]] = {name: [] for name in runners}
    order = list(runners)
    for number in range(rounds):
        say(f"{table.scenario}: round {number + 1} of {rounds}")
        for name in list(order):
            try:
                results[name].append(runners[name]())
                continue
            except UnavailableError as reason:
                if str(reason) not in table.notes:
                    table.notes.append(str(reason))
            except RunError as error:
                table.failures.append(f"{name}: {error}")
            results[name].clear()
            order.remove(name)
        order = order[1:] + order[:1]
    return results


@dataclass(frozen=True)
class Bench:
    covey: Covey
    peers: Peers
    sizes: Sequence[int] | None  # None: each scenario's own
    operations: Sequence[str]
    rounds: int

    def shared_memory(self, ranks: int) -> Table:
        title = f"Allreduce in shared memory, {ranks} ranks on {contenders.cores()} CPUs"
        table = Table(f"shm{ranks}", title, "microseconds")
        rivals = self._rivals(ranks, self._allreduce())

        def target(size: int) -> Target:
            return Target("Covey", list(rivals), 1.5 if ranks == 2 and size > 256 * KIB else 1)

        covey = partial(self.covey.run, SHM, ranks, self._allreduce())
        return self._sweep(table, {"Covey": covey, **rivals}, target)

    def every_operation(self, ranks: int) -> Table:
        title = f"Each operation in shared memory, {ranks} ranks on {contenders.cores()} CPUs"
        table = Table(f"ops{ranks}", title, "microseconds")
        sizes = self.sizes or SWEEP_SIZES
        arguments = ["time", ",".join(self.operations), str(SWEEP_BATCH_SECONDS), *map(str, sizes)]
        rivals = self._rivals(ranks, arguments)
        covey = partial(self.covey.run, SHM, ranks, arguments)
        results = interleave(table, {"Covey": covey, **rivals}, self.rounds)

        target = Target("Covey", list(rivals), 1)
        for name in self.operations:
            labels = {0: ""} if name == "barrier" else {size: size_label(size) for size in sizes}
            rows = [
                Row(label, _samples(results, f"{name}:{size}", 1e6), target)
                for size, label in labels.items()
            ]
            table.rows.append(Sweep(name, rows, target.ratio))
        return table

    def tcp(self) -> Table:
        table = Table("tcp", "Allreduce over loopback, 2 ranks", "microseconds")
        arguments = self._allreduce()
        runners = {
            "Covey tcp+tls": partial(self.covey.run, TCP_TLS, 2, arguments),
            "Covey quic": partial(self.covey.run, QUIC, 2, arguments),
            "Covey tcp": partial(self.covey.run, TCP_CLEAR, 2, arguments),
            "Open MPI tcp": partial(self._open_mpi, contenders.OPEN_MPI_TCP, 2, arguments),
        }
        table.notes.append("The target is for TCP in the clear: at most 1.1 times Open MPI's time.")
        return self._sweep(table, runners, lambda _: Target("Covey tcp", ["Open MPI tcp"], 1 / 1.1))

    def quic(self) -> Table:
        with two_hosts() as pair:

            def stream() -> Figures:
                arguments = ["time", "stream", str(STREAM_BATCH_SECONDS), str(STREAM_BYTES)]
                figures = self.covey.run_across(QUIC, pair, "bench_loop", arguments)
                return {"rate": STREAM_BYTES * 8 / figures[f"stream:{STREAM_BYTES}"]}

            def iperf3() -> Figures:
                return {"rate": self.peers.iperf3(pair, IPERF3_SECONDS)}

            table = Table("quic", f"One way over {pair.description}", "Gbit/s")
            table.notes += [pair.note] if pair.note else []
            results = interleave(table, {"Covey quic": stream, "iperf3 tcp": iperf3}, self.rounds)
        target = Target("Covey quic", ["iperf3 tcp"], 0.2, higher_is_faster=True)
        label = f"{size_label(STREAM_BYTES)} messages"
        table.rows.append(Row(label, _samples(results, "rate", 1e-9), target))
        return table

    def urgent(self) -> Table:
        table = Table("urgent", "An urgent 64-byte round trip during a 1 GiB transfer", "ms")
        results = self._on_shaped_link(table, (TCP_TLS, QUIC), ["urgent", str(GIB)])
        remarks = {"median": 1e3, "worst": 1e3, "trips": 1, "Gbit/s": 1}
        for label, runs in results.items():
            scales = {"p99": 1e3, **remarks}
            samples = {name: [run[name] * scale for run in runs] for name, scale in scales.items()}
            table.rows.append(Row(label, samples, limit=20, remarks=list(remarks)))
        table.notes.append("The target is for the 99th percentile. Gbit/s is the transfer's rate.")
        return table

    def top_k(self) -> Table:
        table = Table("topk", "A 64 MiB allreduce on 2 ranks, plain and with top-k at 1%", "ms")
        results = self._on_shaped_link(table, (TCP_TLS, QUIC), ["top-k", str(64 * MIB)])
        for label, runs in results.items():
            samples = {name: [run[name] * 1e3 for run in runs] for name in ("top-k", "plain")}
            table.rows.append(Row(label, samples, Target("top-k", ["plain"], 4)))
        return table

    def memory(self) -> Table:
        table = Table("memory", "Memory that Covey and a 1 GiB allreduce add to a rank", "MiB")
        columns = {"added": f"allreduce:{GIB}"}
        arguments = ["memory", "allreduce", str(GIB)]
        return self._on_each_link(table, arguments, columns, 1 / MAXRSS_PER_MIB, 32)

    def scratch(self) -> Table:
        """Each collective has a job to itself, since one's peak would hide the next one's."""
        small, large = SCRATCH_SIZES
        title = (
            f"Memory that Covey and a collective of {size_label(small)} add to one of 4 ranks, "
            f"and its growth with one of {size_label(large)}"
        )
        table = Table("scratch", title, "MiB")

        def measure(link: Link, name: str) -> Figures:
            peaks = self.covey.run(link, 4, ["memory", name, str(small), str(large)])
            added = peaks[f"{name}:{small}"]
            return {"added": added, "growth": peaks[f"{name}:{large}"] - added}

        names = [name for name in self.operations if name in COLLECTIVES]
        links = (SHM, TCP_CLEAR)
        runners = {
            f"{name} on {link.label}": partial(measure, link, name)
            for name in names
            for link in links
        }
        results = interleave(table, runners, 1)
        for name in names:
            samples = {
                f"{link.label} {figure}": [
                    run[figure] / MAXRSS_PER_MIB for run in results[f"{name} on {link.label}"]
                ]
                for link in links
                for figure in ("added", "growth")
            }
            remarks = [f"{link.label} added" for link in links]
            table.rows.append(Row(name, samples, limit=4, remarks=remarks))
        table.notes.append("The target is for growth. Room for one rank's block would add 24 MiB.")
        return table

    def idle(self) -> Table:
        table = Table("idle", "CPU use of a rank that sleeps, or waits in a barrier", "% of a core")
        columns = {"sleeping": "sleeping", "waiting": "waiting"}
        return self._on_each_link(table, ["idle", str(IDLE_SECONDS)], columns, 100, 1)

    def numpy(self) -> Table:
        table = Table("numpy", "Allreduce from C and from NumPy, 2 ranks", "microseconds")
        sizes = self.sizes or binding.SIZES
        arguments = [str(BATCH_SECONDS), *map(str, sizes)]
        runners: dict[str, Runner] = {
            "C": partial(self.covey.run, SHM, 2, ["time", "allreduce", *arguments]),
            "NumPy": lambda: self.covey.run_program(SHM, 2, [*binding.program(), *arguments]),
        }
        results = interleave(table, runners, self.rounds)
        labels = {size: size_label(size) for size in sizes}
        binding.add_rows(table, labels, results["C"], results["NumPy"])
        return table

    def torch(self, ranks: int) -> Table:
        title = f"Through torch.distributed, {ranks} ranks on {contenders.cores()} CPUs"
        table = Table(f"torch{ranks}", title, "microseconds")
        sizes = self.sizes or SIZES
        runners = {
            name: partial(pytorch.run, self.covey, name, ranks, sizes) for name in pytorch.BACKENDS
        }
        results = interleave(table, runners, self.rounds)
        pytorch.add_rows(table, {size: size_label(size) for size in sizes}, results)
        return table

    def mlx(self) -> Table:
        table = Table("mlx", "all_sum in an MLX program, 2 ranks", "microseconds")
        sizes = self.sizes or SIZES
        measure = partial(mlx_peer.measure, self.covey.build, sizes=sizes)
        runners: dict[str, Runner] = {
            "Covey": partial(measure, "mpi", {}),
            "Covey tcp": partial(measure, "mpi", dict(TCP_CLEAR.settings)),
            "MLX ring": partial(measure, "ring", {}),
        }
        if not self.peers.enabled:
            table.notes.append("MLX was left out with --covey-only.")
            return table
        results = interleave(table, runners, self.rounds)
        for name in mlx_peer.TYPES:
            for size in sizes:
                samples = _samples(results, f"{name}:{size}", 1e6)
                label = f"{name} {size_label(size)}"
                table.rows.append(Row(label, samples, Target("Covey", ["MLX ring"], 1)))
        table.notes.append("Covey uses shared memory; the other two, loopback TCP in the clear.")
        return table

    def take_turns(
        self, table: Table, runners: Mapping[str, Runner], most_rounds: int
    ) -> dict[str, list[Figures]]:
        return interleave(table, runners, min(self.rounds, most_rounds))

    def staged(self) -> Table:
        size = max(self.sizes or [staging.SIZE])
        title = f"A {size_label(size)} allreduce on a fake device, over its slowest stage"
        table = Table("staged", title, "ratio")
        runners = staging.runners(self.covey, size)
        staging.add_rows(table, interleave(table, runners, self.rounds))
        return table

    def _sweep(
        self, table: Table, runners: Mapping[str, Runner], target: Callable[[int], Target]
    ) -> Table:
        results = interleave(table, runners, self.rounds)
        for size in self.sizes or SIZES:
            samples = _samples(results, f"allreduce:{size}", 1e6)
            table.rows.append(Row(size_label(size), samples, target(size)))
        return table

    def _on_each_link(
        self,
        table: Table,
        arguments: Sequence[str],
        columns: Mapping[str, str],
        scale: float,
        limit: float,
    ) -> Table:
        """One round is enough here: these figures do not move with the machine's load."""
        links = (SHM, TCP_CLEAR, TCP_TLS, QUIC)
        runners = {link.label: partial(self.covey.run, link, 2, arguments) for link in links}
        for label, runs in interleave(table, runners, 1).items():
            samples = {name: [run[key] * scale for run in runs] for name, key in columns.items()}
            table.rows.append(Row(label, samples, limit=limit))
        return table

    def _on_shaped_link(
        self, table: Table, links: Sequence[Link], arguments: Sequence[str]
    ) -> dict[str, list[Figures]]:
        with contextlib.ExitStack() as cleanup:
            try:
                pair = cleanup.enter_context(shaped_hosts())
            except RunError as error:
                table.notes.append(f"No shaped link ({cause_of(error)}); it takes root and tc.")
                return {link.label: [] for link in links}
            table.notes.append(f"Over {pair.description}.")
            runners = {
                link.label: partial(self.covey.run_across, link, pair, "bench_shaped", arguments)
                for link in links
            }
            return interleave(table, runners, self.rounds)

    def _allreduce(self) -> list[str]:
        return ["time", "allreduce", str(BATCH_SECONDS), *map(str, self.sizes or SIZES)]

    def _rivals(self, ranks: int, arguments: Sequence[str]) -> dict[str, Runner]:
        """The MPIs, in shared memory."""
        rivals = {
            "Open MPI": partial(self._open_mpi, contenders.OPEN_MPI_DEFAULT, ranks, arguments),
            "Open MPI sm": partial(self._open_mpi, contenders.OPEN_MPI_SM, ranks, arguments),
        }
        # On shared cores pinning may help or hurt, so Open MPI runs both ways.
        if ranks > contenders.cores():
            rivals |= {
                f"{name} unpinned": partial(run, pinned=False) for name, run in rivals.items()
            }
        # MPICH takes too long once ranks outnumber the cores.
        if ranks == 2:
            rivals["MPICH"] = partial(self._mpich, ranks, arguments)
        return dict(rivals)

    def _open_mpi(
        self, transport: str, ranks: int, arguments: Sequence[str], *, pinned: bool = True
    ) -> Figures:
        options = f"{contenders.open_mpi_placement(ranks, pinned=pinned)} {transport}"
        return self.peers.mpi("openmpi").run(options, ranks, arguments)

    def _mpich(self, ranks: int, arguments: Sequence[str]) -> Figures:
        return self.peers.mpi("mpich").run(contenders.mpich_placement(ranks), ranks, arguments)


def _samples(results: Mapping[str, list[Figures]], figure: str, scale: float) -> Samples:
    return {name: [run[figure] * scale for run in runs] for name, runs in results.items()}


SCENARIOS: dict[str, Sequence[Callable[[Bench], Table]]] = {
    "shm2": [partial(Bench.shared_memory, ranks=2)],
    "shm4": [partial(Bench.shared_memory, ranks=4)],
    "shm8": [partial(Bench.shared_memory, ranks=8)],
    "ops2": [partial(Bench.every_operation, ranks=2)],
    "ops4": [partial(Bench.every_operation, ranks=4)],
    "tcp": [Bench.tcp],
    "quic": [Bench.quic],
    "urgent": [Bench.urgent],
    "topk": [Bench.top_k],
    "shaped": [paths.shaped],
    "rough": [paths.rough],
    "failover": [paths.failover],
    "start": [paths.start],
    "recovery": [recovery.death, recovery.join, recovery.idle],
    "memory": [Bench.memory, Bench.scratch],
    "idle": [Bench.idle],
    "staged": [Bench.staged],
    "numpy": [Bench.numpy],
    "torch2": [partial(Bench.torch, ranks=2)],
    "torch4": [partial(Bench.torch, ranks=4)],
    "mlx": [Bench.mlx],
}
