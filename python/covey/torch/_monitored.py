"""`monitored_barrier`, which PyTorch refuses to pass on to any backend but Gloo."""

from __future__ import annotations

import functools
from datetime import timedelta
from typing import Any

import torch.distributed as dist

from .. import Comm, TimedOutError

# Beyond PyTorch's tags, which are C ints.
_PRESENT = 2**32
_RANKS_NAMED = 8


def name_ranks(ranks: list[int]) -> str:
    """Such as "ranks 1, 2"."""
    names = ", ".join(map(str, ranks[:_RANKS_NAMED]))
    return f"rank{'s' * (len(ranks) > 1)} {names}{' and others' * (len(ranks) > _RANKS_NAMED)}"


def call_the_roll(comm: Comm) -> None:
    """A barrier names one rank that is late. So that rank 0 can name all, each reports to it."""
    others = range(1, comm.size) if comm.rank == 0 else ()
    if comm.rank != 0:
        comm.send(None, 0, _PRESENT)
    try:
        comm.barrier()
    except TimedOutError as cause:
        absent = [comm.world_rank(rank) for rank in others if not comm.try_probe(rank, _PRESENT)]
        if not absent:
            raise
        error = TimedOutError(f"monitored_barrier has not heard from {name_ranks(absent)}: {cause}")
        error.ranks = tuple(absent)
        raise error from None
    for rank in others:
        comm.recv(None, rank, _PRESENT)


@functools.cache
def admit(kind: type[dist.ProcessGroup]) -> None:
    """Wraps PyTorch's function, so that it takes groups of this kind too."""
    original = dist.monitored_barrier

    @functools.wraps(original)
    def monitored_barrier(
        group: Any = None, timeout: timedelta | float | None = None, wait_all_ranks: bool = False
    ) -> None:
        chosen = dist.group.WORLD if group is None else group
        if isinstance(chosen, kind):
            limit = timedelta(seconds=timeout) if isinstance(timeout, float) else timeout
            chosen.monitored_barrier(limit, wait_all_ranks=wait_all_ranks)
        else:
            original(group, timeout, wait_all_ranks)

    dist.monitored_barrier = dist.distributed_c10d.monitored_barrier = monitored_barrier
