"""Covey on links that are slow, doubled, lossy, long or cut; and the start of a large job."""

from __future__ import annotations

import concurrent.futures
import contextlib
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING

import contenders
import gloo
import network
from contenders import QUIC, SHM, Figures, Link, UnavailableError
from network import Pair
from processes import RunError
from report import Row, Samples, Table, Target

if TYPE_CHECKING:
    from scenarios import Bench

Hosts = Callable[[], contextlib.AbstractContextManager[Pair]]

BYTES = 64 << 20
LOSSY_BYTES = 16 << 20
LOSS_PERCENT = 1
ROUND_TRIP_MS = 40
IPERF3_SECONDS = 3
FAILOVER_SECONDS = 3
LAUNCHED_RANKS = 64

# A run on these links takes seconds.
MOST_ROUNDS = 3

DEFAULT = Link("default", "tcp")


def _measure(
    bench: Bench, table: Table, runners: Mapping[str, Callable[[], float]], most_rounds: int
) -> Samples:
    def as_figures(runner: Callable[[], float]) -> Figures:
        return {"": runner()}

    wrapped = {name: partial(as_figures, runner) for name, runner in runners.items()}
    results = bench.take_turns(table, wrapped, most_rounds)
    return {name: [run[""] for run in runs] for name, runs in results.items()}


def _on(hosts: Hosts, work: Callable[[Pair], float]) -> float:
    """Each run has new namespaces, so that none starts with what the kernel learned in another."""
    with contextlib.ExitStack() as cleanup:
        try:
            pair = cleanup.enter_context(hosts())
        except RunError as error:
            cause = network.cause_of(error)
            raise UnavailableError(f"No such link ({cause}); it takes root, tc and nft.") from None
        return work(pair)


def _rate(figures: Figures, size: int) -> float:
    """Each of two ranks sends the size of the message."""
    return size * 8e-9 / figures[f"allreduce:{size}"]


def _covey(bench: Bench, link: Link, size: int, pair: Pair) -> float:
    arguments = ["time", "allreduce", "0.01", str(size)]
    return _rate(bench.covey.run_across(link, pair, "bench_loop", arguments), size)


def _gloo(bench: Bench, size: int, pair: Pair) -> float:
    hosts = (pair.sender, pair.receiver)
    return _rate(gloo.allreduce(bench.peers, hosts, "wire", 0.01, [size]), size)


def shaped(bench: Bench) -> Table:
    table = Table("shaped", f"An encrypted 64 MiB allreduce, on links {network.SHAPING}", "Gbit/s")
    one, two = network.shaped_hosts, partial(network.shaped_hosts, 2)
    covey = partial(_covey, bench, DEFAULT, BYTES)
    runners = {
        "iperf3": partial(_on, one, lambda pair: bench.peers.iperf3(pair, IPERF3_SECONDS) * 1e-9),
        "one link": partial(_on, one, covey),
        "two links": partial(_on, two, covey),
    }
    samples = _measure(bench, table, runners, MOST_ROUNDS)
    for subject, rival, ratio in (("one link", "iperf3", 0.98), ("two links", "one link", 1.8)):
        both = {name: samples[name] for name in (subject, rival)}
        target = Target(subject, [rival], ratio, higher_is_faster=True)
        table.rows.append(Row(subject, both, target))
    table.notes.append("The allreduce fills both directions at once, and iperf3 only one.")
    return table


def rough(bench: Bench) -> Table:
    table = Table("rough", f"Allreduce on a lossy or long link, {network.SHAPING}", "Gbit/s")
    line = bench.covey.program("bench_delay")
    links: list[tuple[str, int, Hosts]] = [
        (f"{LOSS_PERCENT}% loss", LOSSY_BYTES, partial(network.lossy_hosts, LOSS_PERCENT)),
        (f"{ROUND_TRIP_MS} ms", BYTES, partial(network.distant_hosts, line, ROUND_TRIP_MS)),
    ]
    for flaw, size, hosts in links:
        label = f"{flaw}, {size >> 20} MiB"
        runners = {
            "Covey tcp+tls": partial(_on, hosts, partial(_covey, bench, DEFAULT, size)),
            "Covey quic": partial(_on, hosts, partial(_covey, bench, QUIC, size)),
            "Gloo": partial(_on, hosts, partial(_gloo, bench, size)),
        }
        target = Target("Covey tcp+tls", ["Gloo"], 1, higher_is_faster=True)
        table.rows.append(Row(label, _measure(bench, table, runners, MOST_ROUNDS), target))
    table.notes.append("The first is Covey's default. Gloo does not encrypt.")
    return table


def failover(bench: Bench) -> Table:
    table = Table("failover", "The longest 1 MiB allreduce as one of two paths goes dark", "ms")

    def longest(link: Link, pair: Pair) -> float:
        arguments = ["longest", str(FAILOVER_SECONDS)]
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            job = pool.submit(bench.covey.run_across, link, pair, "bench_paths", arguments)
            time.sleep(FAILOVER_SECONDS / 3)
            network.drop(pair)
            return job.result()["longest"] * 1e3

    two = partial(network.shaped_hosts, 2)
    runners = {link.label: partial(_on, two, partial(longest, link)) for link in (DEFAULT, QUIC)}
    for label, times in _measure(bench, table, runners, MOST_ROUNDS).items():
        table.rows.append(Row(label, {"longest": times}, limit=1000))
    return table


def start(bench: Bench) -> Table:
    table = Table("start", "Processes launch, form, make an allreduce and exit", "ms")

    def timed(job: Callable[[], Figures]) -> float:
        began = time.perf_counter()
        job()
        return (time.perf_counter() - began) * 1e3

    def covey() -> float:
        program = [bench.covey.program("bench_paths"), "once"]
        return timed(lambda: bench.covey.run_program(SHM, LAUNCHED_RANKS, program))

    def open_mpi() -> float:
        mpi = bench.peers.mpi("openmpi")
        program = [mpi.compile("paths"), "once"]
        options = contenders.open_mpi_placement(LAUNCHED_RANKS, pinned=False)
        return timed(lambda: mpi.run_program(options, LAUNCHED_RANKS, program))

    samples = _measure(bench, table, {"Covey": covey, "Open MPI": open_mpi}, MOST_ROUNDS)
    table.rows.append(Row(f"{LAUNCHED_RANKS} ranks", samples, Target("Covey", ["Open MPI"], 10)))
    return table
