"""What is measured, against whom, and the target for each."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import contenders
from contenders import QUIC, SHM, TCP_CLEAR, TCP_TLS, Covey, Figures, Link, Peers, UnavailableError
from network import two_hosts
from processes import RunError, say
from report import Row, Samples, Table, Target

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
SIZES = (8, KIB, 16 * KIB, 256 * KIB, 4 * MIB, 64 * MIB)

BATCH_SECONDS = 0.04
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
    sizes: Sequence[int]
    rounds: int

    def shared_memory(self, ranks: int) -> Table:
        title = f"Allreduce in shared memory, {ranks} ranks on {contenders.cores()} CPUs"
        table = Table(f"shm{ranks}", title, "microseconds")
        rivals = {
            "Open MPI": partial(self._open_mpi, contenders.OPEN_MPI_DEFAULT, ranks),
            "Open MPI sm": partial(self._open_mpi, contenders.OPEN_MPI_SM, ranks),
        }
        # On shared cores pinning may help or hurt, so Open MPI runs both ways.
        if ranks > contenders.cores():
            rivals |= {
                f"{name} unpinned": partial(run, pinned=False) for name, run in rivals.items()
            }
        # MPICH takes too long once ranks outnumber the cores.
        if ranks == 2:
            rivals["MPICH"] = partial(self._mpich, ranks)

        def target(size: int) -> Target:
            return Target("Covey", list(rivals), 1.5 if ranks == 2 and size > 256 * KIB else 1)

        return self._sweep(table, {"Covey": partial(self._covey, SHM, ranks), **rivals}, target)

    def tcp(self) -> Table:
        table = Table("tcp", "Allreduce over loopback, 2 ranks", "microseconds")
        runners = {
            "Covey tcp+tls": partial(self._covey, TCP_TLS, 2),
            "Covey quic": partial(self._covey, QUIC, 2),
            "Covey tcp": partial(self._covey, TCP_CLEAR, 2),
            "Open MPI tcp": partial(self._open_mpi, contenders.OPEN_MPI_TCP, 2),
        }
        table.notes.append("The target is for TCP in the clear: at most 1.1 times Open MPI's time.")
        return self._sweep(table, runners, lambda _: Target("Covey tcp", ["Open MPI tcp"], 1 / 1.1))

    def quic(self) -> Table:
        with two_hosts() as pair:

            def stream() -> Figures:
                arguments = ["stream", str(STREAM_BATCH_SECONDS), str(STREAM_BYTES)]
                seconds = self.covey.run_across(QUIC, pair, arguments)[str(STREAM_BYTES)]
                return {"rate": STREAM_BYTES * 8 / seconds}

            def iperf3() -> Figures:
                return {"rate": self.peers.iperf3(pair, IPERF3_SECONDS)}

            table = Table("quic", f"One way over {pair.description}", "Gbit/s")
            table.notes += [pair.note] if pair.note else []
            results = interleave(table, {"Covey quic": stream, "iperf3 tcp": iperf3}, self.rounds)
        target = Target("Covey quic", ["iperf3 tcp"], 0.2, higher_is_faster=True)
        label = f"{size_label(STREAM_BYTES)} messages"
        table.rows.append(Row(label, _samples(results, "rate", 1e-9), target))
        return table

    def memory(self) -> Table:
        table = Table("memory", "Memory that Covey and a 1 GiB allreduce add to a rank", "MiB")
        return self._on_each_link(table, ["memory", str(GIB)], {"added": 1 / MAXRSS_PER_MIB}, 32)

    def idle(self) -> Table:
        table = Table("idle", "CPU use of a rank that sleeps, or waits in a barrier", "% of a core")
        scales = {"sleeping": 100.0, "waiting": 100.0}
        return self._on_each_link(table, ["idle", str(IDLE_SECONDS)], scales, 1)

    def _sweep(
        self, table: Table, runners: Mapping[str, Runner], target: Callable[[int], Target]
    ) -> Table:
        results = interleave(table, runners, self.rounds)
        for size in self.sizes:
            samples = _samples(results, str(size), 1e6)
            table.rows.append(Row(size_label(size), samples, target(size)))
        return table

    def _on_each_link(
        self, table: Table, arguments: Sequence[str], scales: Mapping[str, float], limit: float
    ) -> Table:
        """One round is enough here: these figures do not move with the machine's load."""
        links = (SHM, TCP_CLEAR, TCP_TLS, QUIC)
        runners = {link.label: partial(self.covey.run, link, 2, arguments) for link in links}
        for label, runs in interleave(table, runners, 1).items():
            samples = {name: [run[name] * scale for run in runs] for name, scale in scales.items()}
            table.rows.append(Row(label, samples, limit=limit))
        return table

    def _allreduce(self) -> list[str]:
        return ["allreduce", str(BATCH_SECONDS), *map(str, self.sizes)]

    def _covey(self, link: Link, ranks: int) -> Figures:
        return self.covey.run(link, ranks, self._allreduce())

    def _open_mpi(self, transport: str, ranks: int, *, pinned: bool = True) -> Figures:
        options = f"{contenders.open_mpi_placement(ranks, pinned=pinned)} {transport}"
        return self.peers.mpi("openmpi").run(options, ranks, self._allreduce())

    def _mpich(self, ranks: int) -> Figures:
        options = contenders.mpich_placement(ranks)
        return self.peers.mpi("mpich").run(options, ranks, self._allreduce())


def _samples(results: Mapping[str, list[Figures]], figure: str, scale: float) -> Samples:
    return {name: [run[figure] * scale for run in runs] for name, runs in results.items()}


SCENARIOS: dict[str, Callable[[Bench], Table]] = {
    "shm2": partial(Bench.shared_memory, ranks=2),
    "shm4": partial(Bench.shared_memory, ranks=4),
    "shm8": partial(Bench.shared_memory, ranks=8),
    "tcp": Bench.tcp,
    "quic": Bench.quic,
    "memory": Bench.memory,
    "idle": Bench.idle,
}
