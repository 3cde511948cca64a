"""Two hosts: namespaces joined by links that may be slow, lossy or long; or else loopback."""

from __future__ import annotations

import contextlib
import os
import socket
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from processes import RunError, run, started

MTU = 1500

SHAPED_BITS_PER_SECOND = 10**9
QUEUE_MS = 5
# The bucket must hold the 64 KiB that the kernel hands to the queue at once.
BURST_BYTES = 128 << 10
SHAPING = f"shaped to {SHAPED_BITS_PER_SECOND / 1e9:g} Gbit/s with a {QUEUE_MS} ms queue"

WIRES = ("wire", "spare")


@dataclass(frozen=True)
class Host:
    address: str
    enter: tuple[str, ...] = ()  # goes before a command, to run it on this host


@dataclass(frozen=True)
class Pair:
    sender: Host
    receiver: Host
    description: str
    note: str | None = None


THIS_HOST = Host("127.0.0.1")
LOOPBACK = Pair(THIS_HOST, THIS_HOST, "loopback")
LOOPBACK_INTERFACE = "lo0" if sys.platform == "darwin" else "lo"


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def _ip(arguments: str) -> None:
    run(["ip", *arguments.split()], 10)


def _make_namespaces(cleanup: contextlib.ExitStack) -> list[str]:
    names = [f"covey-bench-{os.getpid()}-{end}" for end in "ab"]
    for name in names:
        _ip(f"netns add {name}")
        cleanup.callback(_ip, f"netns delete {name}")
        _ip(f"-n {name} link set lo up")
    return names


def _bring_up(names: Sequence[str], wire: str, description: str) -> Pair:
    hosts = []
    for number, name in enumerate(names, 1):
        address = f"10.0.{WIRES.index(wire)}.{number}"
        _ip(f"-n {name} address add {address}/24 dev {wire}")
        _ip(f"-n {name} link set {wire} mtu {MTU} up")
        hosts.append(Host(address, ("ip", "netns", "exec", name)))
    return Pair(hosts[0], hosts[1], description)


def _make_veth_pair(cleanup: contextlib.ExitStack, wires: Sequence[str] = WIRES[:1]) -> Pair:
    names = _make_namespaces(cleanup)
    pairs = []
    for wire in wires:
        _ip(f"-n {names[0]} link add {wire} type veth peer name {wire} netns {names[1]}")
        pairs.append(_bring_up(names, wire, f"a veth pair with an MTU of {MTU}"))
    return pairs[0]


def _on_both(pair: Pair, *command: str) -> None:
    for host in (pair.sender, pair.receiver):
        run([*host.enter, *command], 10)


def _shape(pair: Pair, wire: str) -> None:
    """Each direction is like a switch's port: one short queue for all, which drops when full."""
    queue_bytes = SHAPED_BITS_PER_SECOND // 8 * QUEUE_MS // 1000
    tbf = f"tbf rate {SHAPED_BITS_PER_SECOND}bit burst {BURST_BYTES} limit {queue_bytes}"
    _on_both(pair, *f"tc qdisc add dev {wire} root {tbf}".split())


def drop(pair: Pair, condition: str = "") -> None:
    """Both hosts lose what arrives on the first wire, if it meets an nftables condition."""
    chain = f"type filter hook prerouting priority -400; iifname wire {condition} drop;"
    _on_both(pair, "nft", f"table inet bench {{ chain lose {{ {chain} }}; }}")


def cause_of(error: RunError) -> str:
    return str(error).splitlines()[-1].strip()


@contextlib.contextmanager
def shaped_hosts(wires: int = 1) -> Iterator[Pair]:
    with contextlib.ExitStack() as cleanup:
        pair = _make_veth_pair(cleanup, WIRES[:wires])
        for wire in WIRES[:wires]:
            _shape(pair, wire)
        yield Pair(pair.sender, pair.receiver, f"a veth pair {SHAPING}")


@contextlib.contextmanager
def lossy_hosts(percent: int) -> Iterator[Pair]:
    with shaped_hosts() as pair:
        # Otherwise the kernel would pass, and lose, dozens of packets as one.
        _on_both(pair, "ip", "link", "set", "wire", "gso_max_segs", "1")
        drop(pair, f"numgen random mod 100 < {percent}")
        yield pair


@contextlib.contextmanager
def distant_hosts(delay_program: str, round_trip_ms: int) -> Iterator[Pair]:
    """Joined by delay.c, since not every kernel has netem."""
    with contextlib.ExitStack() as cleanup:
        names = _make_namespaces(cleanup)
        line = ["ip", "netns", "exec", names[0], delay_program, str(round_trip_ms * 500)]
        cleanup.enter_context(started([*line, "wire", "far"])).await_output("ready", 10)
        _ip(f"-n {names[0]} link set far netns {names[1]}")
        _ip(f"-n {names[1]} link set far name wire")
        pair = _bring_up(names, "wire", f"a tunnel {SHAPING}")
        _on_both(pair, "ip", "link", "set", "wire", "txqueuelen", "10000")
        _shape(pair, "wire")
        yield pair


@contextlib.contextmanager
def two_hosts() -> Iterator[Pair]:
    with contextlib.ExitStack() as cleanup:
        try:
            pair = _make_veth_pair(cleanup)
        except RunError as error:
            note = (
                f"No network namespaces ({cause_of(error)}). Loopback's MTU is larger than the "
                f"{MTU} that the target is set for; run as root for that figure."
            )
            pair = replace(LOOPBACK, note=note)
        yield pair
