"""Two hosts: namespaces joined by a veth pair, or else loopback."""

from __future__ import annotations

import contextlib
import os
import socket
from collections.abc import Iterator
from dataclasses import dataclass

from processes import RunError, run

MTU = 1500

SHAPED_BITS_PER_SECOND = 10**9
QUEUE_MS = 5
# The bucket must hold the 64 KiB that the kernel hands to the queue at once.
BURST_BYTES = 128 << 10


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


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def _ip(arguments: str) -> None:
    run(["ip", *arguments.split()], 10)


def _make_veth_pair(cleanup: contextlib.ExitStack) -> Pair:
    names = [f"covey-bench-{os.getpid()}-{end}" for end in "ab"]
    for name in names:
        _ip(f"netns add {name}")
        cleanup.callback(_ip, f"netns delete {name}")
    _ip(f"-n {names[0]} link add wire type veth peer name wire netns {names[1]}")

    hosts = []
    for number, name in enumerate(names, 1):
        address = f"10.0.0.{number}"
        _ip(f"-n {name} address add {address}/24 dev wire")
        _ip(f"-n {name} link set wire mtu {MTU} up")
        _ip(f"-n {name} link set lo up")
        hosts.append(Host(address, ("ip", "netns", "exec", name)))
    return Pair(hosts[0], hosts[1], f"a veth pair with an MTU of {MTU}")


def cause_of(error: RunError) -> str:
    return str(error).splitlines()[-1].strip()


@contextlib.contextmanager
def shaped_hosts() -> Iterator[Pair]:
    """Each direction is like a switch's port: one short queue for all, which drops when full."""
    queue_bytes = SHAPED_BITS_PER_SECOND // 8 * QUEUE_MS // 1000
    tbf = f"tbf rate {SHAPED_BITS_PER_SECOND}bit burst {BURST_BYTES} limit {queue_bytes}"
    description = (
        f"a veth pair shaped to {SHAPED_BITS_PER_SECOND / 1e9:g} Gbit/s with a {QUEUE_MS} ms queue"
    )
    with contextlib.ExitStack() as cleanup:
        pair = _make_veth_pair(cleanup)
        for host in (pair.sender, pair.receiver):
            run([*host.enter, *f"tc qdisc add dev wire root {tbf}".split()], 10)
        yield Pair(pair.sender, pair.receiver, description)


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
            pair = Pair(Host("127.0.0.1"), Host("127.0.0.1"), "loopback", note)
        yield pair
