"""A rank's counters, and a look into a running job from outside."""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple

from . import _core
from ._settings import Value, make_options


class LinkCounters(NamedTuple):
    """The peers that one link connects now, and the bytes of all the frames that it has carried."""

    peers: int
    sent_bytes: int
    received_bytes: int


class Counters(NamedTuple):
    """One rank's totals in its job. All but `failures` count operations that have succeeded."""

    links: dict[str, LinkCounters]
    collectives: int
    collective_bytes: int
    sends: int
    sent_bytes: int
    receives: int
    received_bytes: int
    remote_calls: int
    remote_call_bytes: int
    failures: int


class RankState(IntEnum):
    """RUNNING is in its own code, WAITING in Covey, and SILENT a member that has not answered."""

    RUNNING = 0
    WAITING = 1
    SILENT = 2
    LEFT = 3
    LOST = 4


class RankReport(NamedTuple):
    """One rank of an Inspection. `counters` is None if it has not answered."""

    state: RankState
    counters: Counters | None
    member: int
    rank: int | None
    host: str
    pid: int
    port: int
    problem: str
    collective: str
    sequence: int
    in_collective: bool
    pending: int
    call: str
    waited: float
    waits_for: int | None
    held_up_by: int | None
    deadlocked: bool


class Inspection(NamedTuple):
    """A job as the member `asked` sees it, with what each rank says of itself."""

    job: str
    epoch: int
    asked: int
    ranks: list[RankReport]


def counters_of(row: _core._CountersRow) -> Counters:
    totals, links = row
    return Counters({name: LinkCounters(*link) for name, link in links}, *totals)


def inspect(address: str, seconds: float = 0.8, **settings: Value) -> Inspection:
    """Asks the member at `address`, a host:port, about every rank of its job, without joining.

    It returns when all have answered, or after `seconds`. `settings` name the key or certificate.
    """
    job, epoch, asked, rows = _core.inspect(make_options(settings), address, seconds)
    ranks = [
        RankReport(RankState(state), counters_of(counters) if counters else None, *rest)
        for state, counters, rest in rows
    ]
    return Inspection(job, epoch, asked, ranks)


def instruction_set() -> str:
    """The instructions with which this machine reduces, such as "avx2", "neon" or "scalar"."""
    return _core.instruction_set()
