"""Makes the group that PyTorch asks for: a new job through its store, or a part of the world."""

from __future__ import annotations

import hashlib
import secrets
import time
from collections.abc import Iterator, Sequence
from typing import Any

import torch
import torch.distributed as dist

from .. import Comm, ConfigError, TimedOutError, init
from . import _monitored
from ._group import ProcessGroup

_FIRST_PAUSE, _LONGEST_PAUSE = 0.001, 0.1


class _StoreChannel:
    """An all-gather through a store. It polls, since Ctrl-C cannot end a store's own waits."""

    def __init__(self, store: dist.Store, rank: int, size: int, seconds: float) -> None:
        self._store, self._rank, self._size, self._seconds = store, rank, size, seconds
        self._meeting = ""
        self._round = 0
        self._awaited: Sequence[str] = ()

    def meet(self) -> None:
        """Waits for every rank, and agrees with them on keys that have never been used.

        A store outlives groups, and under torchrun their processes too. So each rank posts a fresh
        token, and the keys are named after all the tokens: a stale one leads to a meeting that its
        rank never attends.
        """
        tokens = self._keys("token")
        self._store.set(tokens[self._rank], secrets.token_hex(16))
        for _ in self._polls():
            if not self._has(tokens):
                continue
            meeting = hashlib.sha256(b"".join(self._store.multi_get(tokens))).hexdigest()[:32]
            attendance = self._keys(meeting)
            if meeting != self._meeting:
                self._meeting = meeting
                self._store.set(attendance[self._rank], "here")
            if self._has(attendance):
                return

    def allgather(self, mine: bytes) -> list[bytes]:
        self._round += 1
        keys = self._keys(f"{self._meeting}/{self._round}")
        self._store.set(keys[self._rank], mine)
        for _ in self._polls():
            if self._has(keys):
                break
        return list(self._store.multi_get(keys))

    def _keys(self, topic: str) -> list[str]:
        return [f"covey/{topic}/{rank}" for rank in range(self._size)]

    def _has(self, keys: Sequence[str]) -> bool:
        self._awaited = keys
        return bool(self._store.check(keys))

    def _polls(self) -> Iterator[None]:
        deadline, pause = time.monotonic() + self._seconds, _FIRST_PAUSE
        yield
        while not self._seconds or time.monotonic() < deadline:
            time.sleep(pause)
            pause = min(pause * 2, _LONGEST_PAUSE)
            yield
        raise self._timed_out()

    def _timed_out(self) -> TimedOutError:
        absent = [rank for rank, key in enumerate(self._awaited) if not self._store.check([key])]
        error = TimedOutError(
            f"cannot form a group of {self._size} in {self._seconds:g} s: "
            f"PyTorch's store has nothing from {_monitored.name_ranks(absent)}"
        )
        error.ranks = tuple(absent)
        return error


def _form_job(store: dist.Store, rank: int, size: int, seconds: float) -> Comm:
    channel = _StoreChannel(store, rank, size, seconds)
    channel.meet()
    return init(allgather=channel.allgather, rank=rank, size=size)


def create_group(options: Any) -> ProcessGroup:
    """`options` are PyTorch's _DistributedBackendOptions. Only the group's members call this."""
    if torch.__version__ < (2, 7):
        # Before that, its C++ lets a Work that is written in Python die, and then waits for ever.
        raise ConfigError(f"Covey's backend needs PyTorch 2.7 or later, not {torch.__version__}")
    _monitored.admit(ProcessGroup)
    seconds = options.timeout.total_seconds()
    world = dist.group.WORLD
    if options.global_ranks_in_group and isinstance(world, ProcessGroup):
        with world.patience(seconds):
            comm = world.comm.subgroup(options.global_ranks_in_group)
    else:
        comm = _form_job(options.store, options.group_rank, options.group_size, seconds)
    group = ProcessGroup(comm, options.store)
    group.set_timeout(options.timeout)
    return group
