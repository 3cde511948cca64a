"""What is measured, against whom, and the target for each."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import binding
import contenders
import evenness
import gloo
import mlx_peer
import paths
import pytorch
import recovery
import staging
from contenders import QUIC, SHM, TCP_CLEAR, TCP_TLS, Covey, Figures, Link, Peers, UnavailableError
from network import LOOPBACK, LOOPBACK_INTERFACE, THIS_HOST, cause_of, shaped_hosts, two_hosts
from processes import RunError, say
from report import Row, Samples, Sweep, Table, Target
from sizes import GIB, KIB, LARGEST_SMALL, MIB, SIZES, Ratios, ratio_for, size_label

# How many times as fast as its rivals Covey is to be.
ALLREDUCE_RATIOS = (1, 1.3, 2)
CROWDED_RATIOS = (1.5, 1.5, 2)
ALLOCATED_RATIOS = (1, 2, 3)
TCP_RATIOS = (1, 1.2, 1.05)
ENCRYPTED_RATIOS = (0.9, 0.9, 0.9)
OTHER_RATIOS = (1, 1.1, 1.3)
QUIC_RATIO = 0.35
MOST_EXPOSED_PERCENT = 10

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


def percent_exposed(first: float, second: float, together: float) -> float:
    """The part of the shorter of two times that the longer does not hide."""
    return 100 * (together - max(first, second)) / min(first, second)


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
    operations: Sequence[str] | None
    rounds: int

    def shared_memory(self, ranks: int) -> Table:
        title = f"Allreduce in shared memory, {ranks} ranks on {contenders.cores()} CPUs"
        table = Table(f"shm{ranks}", title, "microseconds")
        sizes = self.sizes or SIZES
        rivals = self._rivals(ranks, self._allreduce())
        runners: dict[str, Runner] = {
            "Covey": partial(self.covey.run, SHM, ranks, self._allreduce())
        }
        larger = [size for size in sizes if size > LARGEST_SMALL and ranks == 2]

        def allocated() -> Figures:
            arguments = ["time", "allreduce+alloc", str(BATCH_SECONDS), *map(str, larger)]
            figures = self.covey.run(SHM, ranks, arguments)
            return {f"allreduce:{size}": figures[f"allreduce+alloc:{size}"] for size in larger}

        runners |= {"covey_alloc": allocated} if larger else {}
        results = interleave(table, runners | rivals, self.rounds)
        goals = (sizes, _allreduce_ratios(ranks)), (larger, ALLOCATED_RATIOS)
        for subject, (its_sizes, ratios) in zip(runners, goals):
            columns = _only(results, subject, *rivals)
            table.rows += _rows(columns, "allreduce", its_sizes, subject, list(rivals), ratios)
        return table

    def every_operation(self, ranks: int) -> Table:
        title = f"Other operations in shared memory, {ranks} ranks on {contenders.cores()} CPUs"
        table = Table(f"ops{ranks}", title, "microseconds")
        sizes = self.sizes or SIZES
        names = self.operations or [name for name in OPERATIONS if name != "allreduce"]
        arguments = ["time", ",".join(names), str(SWEEP_BATCH_SECONDS), *map(str, sizes)]
        rivals = self._rivals(ranks, arguments)
        covey = partial(self.covey.run, SHM, ranks, arguments)
        results = interleave(table, {"Covey": covey, **rivals}, self.rounds)
        for name in names:
            ratios = _allreduce_ratios(ranks) if name == "allreduce" else OTHER_RATIOS
            its_sizes = [0] if name == "barrier" else sizes
            rows = _rows(results, name, its_sizes, "Covey", list(rivals), ratios)
            table.rows.append(Sweep(name, rows))
        return table

    def tcp(self, ranks: int) -> Table:
        title = f"Allreduce over loopback, {ranks} ranks on {contenders.cores()} CPUs"
        table = Table("tcp" if ranks == 2 else f"tcp{ranks}", title, "microseconds")
        sizes, arguments = self.sizes or SIZES, self._allreduce()
        open_mpi = partial(self._open_mpi, contenders.OPEN_MPI_TCP, ranks, arguments)
        rivals: dict[str, Runner] = {"Open MPI tcp": open_mpi}
        if ranks > contenders.cores():
            rivals["Open MPI tcp unpinned"] = partial(open_mpi, pinned=False)
        hosts = [THIS_HOST] * ranks
        rivals["Gloo"] = partial(
            gloo.allreduce, self.peers, hosts, LOOPBACK_INTERFACE, BATCH_SECONDS, sizes
        )
        links = (TCP_CLEAR, TCP_TLS, QUIC) if ranks == 2 else (TCP_CLEAR,)
        runners: dict[str, Runner] = {
            f"Covey {link.label}": partial(self.covey.run, link, ranks, arguments) for link in links
        }
        runners |= {"cipher": self._floor} if TCP_TLS in links else {}
        results = interleave(table, runners | rivals, self.rounds)

        clear = _only(results, "Covey tcp", *rivals)
        table.rows += _rows(clear, "allreduce", sizes, "Covey tcp", list(rivals), TCP_RATIOS)
        table.notes.append("Gloo is called through torch.distributed, and in place.")
        if TCP_TLS in links:
            # Each of two ranks seals the size of the message, and opens as much.
            floor = [
                {f"allreduce:{n}": run[f"allreduce:{n}"] + cipher[f"cipher:{n}"] for n in sizes}
                for run, cipher in zip(results["Covey tcp"], results["cipher"])
            ]
            subject, rival = "Covey tcp+tls", "clear+cipher"
            sealed = _only(results, "Covey quic", subject) | {rival: floor}
            table.rows += _rows(sealed, "allreduce", sizes, subject, [rival], ENCRYPTED_RATIOS)
            table.notes.append("tcp+tls is against Covey's time in the clear plus the cipher's.")
        return table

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
        target = Target("Covey quic", ["iperf3 tcp"], QUIC_RATIO, higher_is_faster=True)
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

    def overlap(self) -> Table:
        size = max(self.sizes or SIZES)
        title = f"A non-blocking {size_label(size)} allreduce beside as long a computation or sleep"
        table = Table("overlap", title, "ms")
        results = self._on_shaped_link(table, (TCP_TLS, TCP_CLEAR), ["overlap", str(size)])
        for link, runs in results.items():
            for pastime in ("computing", "sleeping"):
                figures = {"allreduce": "sum", "alone": pastime, "together": f"sum+{pastime}"}
                times = {name: [run[key] * 1e3 for run in runs] for name, key in figures.items()}
                samples = times | {"% exposed": list(map(percent_exposed, *times.values()))}
                label = f"{link}, {pastime}"
                table.rows.append(Row(label, samples, None, MOST_EXPOSED_PERCENT, list(times)))
        table.notes.append(
            "Each rank computes a fixed amount on one thread, so where no CPU is spare, the time "
            "of the cipher and the kernel is exposed. Sleeping stands for work on an accelerator."
        )
        return table

    def floors(self) -> Table:
        table = Table("floors", "What the machine gives each of 2 processes at once", "GB/s")
        runners: dict[str, Runner] = {
            "floor": self._floor,
            "iperf3": lambda: {"rate": self.peers.iperf3(LOOPBACK, IPERF3_SECONDS) / 8e9},
        }
        results = interleave(table, runners, self.rounds)
        for size in self.sizes or SIZES:
            samples = {
                name: [size * 1e-9 / run[f"{name}:{size}"] for run in results["floor"]]
                for name in ("memcpy", "cipher")
            }
            table.rows.append(Row(size_label(size), samples))
        table.rows.append(Row("one way", {"iperf3": [run["rate"] for run in results["iperf3"]]}))
        table.notes.append(
            "The cipher is AES-128-GCM, which seals and opens each byte. iperf3 has one TCP "
            "connection over loopback, and the machine to itself."
        )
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

        names = [name for name in self.operations or OPERATIONS if name in COLLECTIVES]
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
        self, table: Table, runners: Mapping[str, Runner], most_rounds: int | None = None
    ) -> dict[str, list[Figures]]:
        return interleave(table, runners, min(self.rounds, most_rounds or self.rounds))

    def staged(self) -> Table:
        size = max(self.sizes or [staging.SIZE])
        title = f"A {size_label(size)} allreduce on a fake device, over its slowest stage"
        table = Table("staged", title, "ratio")
        runners = staging.runners(self.covey, size)
        staging.add_rows(table, interleave(table, runners, self.rounds))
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

    def _floor(self) -> Figures:
        arguments = [str(BATCH_SECONDS / 2), *map(str, self.sizes or SIZES)]
        return self.covey.run_built(SHM, 2, "bench_floor", arguments)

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


def _rows(
    results: Mapping[str, list[Figures]],
    operation: str,
    sizes: Sequence[int],
    subject: str,
    rivals: Sequence[str],
    ratios: Ratios,
) -> list[Row]:
    return [
        Row(
            size_label(size) if size else "",
            _samples(results, f"{operation}:{size}", 1e6),
            Target(subject, rivals, ratio_for(size, ratios)),
        )
        for size in sizes
    ]


def _only(results: Mapping[str, list[Figures]], *names: str) -> dict[str, list[Figures]]:
    return {name: results[name] for name in names}


def _allreduce_ratios(ranks: int) -> Ratios:
    return ALLREDUCE_RATIOS if ranks == 2 else CROWDED_RATIOS


SCENARIOS: dict[str, Sequence[Callable[[Bench], Table]]] = {
    "shm2": [partial(Bench.shared_memory, ranks=2)],
    "shm4": [partial(Bench.shared_memory, ranks=4)],
    "shm8": [partial(Bench.shared_memory, ranks=8)],
    "ops2": [partial(Bench.every_operation, ranks=2)],
    "ops4": [partial(Bench.every_operation, ranks=4)],
    "tcp": [partial(Bench.tcp, ranks=2)],
    "tcp4": [partial(Bench.tcp, ranks=4)],
    "variants": [evenness.variants],
    "huge": [evenness.huge],
    "cliffs": [partial(evenness.cliffs, link=SHM), partial(evenness.cliffs, link=TCP_CLEAR)],
    "overlap": [Bench.overlap],
    "floors": [Bench.floors],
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
