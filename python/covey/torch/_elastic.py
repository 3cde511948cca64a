"""Data-parallel training that goes on while ranks die, leave and join."""

from __future__ import annotations

import array
import io
import sys
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.distributed as dist

from .. import AbortedError, Comm, PeerLostError, init
from ._group import ProcessGroup

# What a rank sees of a loss: the loss itself, or another rank's recovery.
_LOSSES = (PeerLostError, AbortedError)

# A replica's version is its number of steps, or one of these before it has the job's state.
_JOINER, _FOUNDER = -2, -1


class Elastic:
    """Keeps a replica of a model and its optimizer the same, bit for bit, on every rank.

    It takes the place of DistributedDataParallel and of `optimizer.step()`, and uses neither a
    store nor torch.distributed's default group. When it has been made, this rank has the job's
    state: that of rank 0 among founders, and the running job's for a joiner.

    Args:
        scheduler: A learning-rate scheduler, which is stepped after the optimizer.
        before_update: Runs when the gradients have been averaged, as to clip them.
        world: A communicator from `covey.init`, which it takes over. By default it makes one.
        steps: How many have been taken, for founders that start from a checkpoint.
    """

    steps: int
    """How many steps the job has taken."""

    def __init__(
        self,
        model: torch.nn.Module,
        optimizer: torch.optim.Optimizer,
        scheduler: torch.optim.lr_scheduler.LRScheduler | None = None,
        *,
        before_update: Callable[[], object] | None = None,
        world: Comm | None = None,
        steps: int = 0,
    ) -> None:
        self._model, self._optimizer, self._scheduler = model, optimizer, scheduler
        self._before_update = before_update
        self._group = ProcessGroup(init() if world is None else world)
        self._has_state = False
        self.steps = steps
        try:
            self._settle(changed=True)
        except BaseException:
            self.close()
            raise

    @property
    def world(self) -> Comm:
        """The communicator of the moment. Any step may replace it, and its `rank` and `size`."""
        return self._group.comm

    def step(self, *metrics: torch.Tensor) -> bool:
        """Averages the gradients and `metrics`, updates the model, and lets ranks come and go.

        It gives False if a loss cut the averaging short here. The gradients and `metrics` are then
        undefined, and `steps` tells whether the job took the step all the same.

        Raises:
            covey.Left: This rank has been let go, after `world.leave()`.
            covey.Error: The job cannot go on. After NoQuorumError or TimedOutError, try `recover`.
        """
        try:
            self._exchange(metrics)
        except _LOSSES:
            self.recover()
            return False
        if self._before_update is not None:
            self._before_update()
        self._optimizer.step()
        if self._scheduler is not None:
            self._scheduler.step()
        self.steps += 1
        self._settle(changed=False)
        return True

    def recover(self) -> None:
        """Goes on with the ranks that remain. `step` does so by itself after a loss."""
        self._adopt(self.world.recover())
        self._settle(changed=True)

    def close(self) -> None:
        self._group.shutdown()

    def __enter__(self) -> Elastic:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _exchange(self, metrics: Sequence[torch.Tensor]) -> None:
        """If it fails, it has changed nothing but gradients and metrics."""
        groups = self._optimizer.param_groups
        parameters = [p for group in groups for p in group["params"] if p.requires_grad]
        used = torch.tensor([p.grad is not None for p in parameters], dtype=torch.float32)
        for parameter in parameters:
            if parameter.grad is None:
                parameter.grad = torch.zeros_like(parameter)
        average = dist.AllreduceCoalescedOptions()
        average.reduceOp = dist.ReduceOp.AVG
        tensors = [*(parameter.grad for parameter in parameters), *metrics, used]

        # Buffers, such as a batch norm's statistics, follow rank 0's.
        buffers = list(self._model.buffers())
        copies = [buffer.clone() for buffer in buffers]
        works = [self._group.allreduce_coalesced(tensors, average)]
        works += [self._group.broadcast([copy]) for copy in copies]
        for work in works:
            work.wait()

        for buffer, copy in zip(buffers, copies):
            buffer.data.copy_(copy)
        for parameter, share in zip(parameters, used.tolist()):
            if not share:
                parameter.grad = None

    def _settle(self, *, changed: bool) -> None:
        """Ends with a resize that changes nothing, which shows that all ranks have one state."""
        while True:
            try:
                if changed:
                    self._catch_up()
                world = self.world.resize()
            except _LOSSES:
                world = self.world.recover()
            if world is None:
                return
            self._adopt(world)
            changed = True

    def _adopt(self, world: Comm) -> None:
        old, self._group = self._group, ProcessGroup(world)
        old.shutdown()

    def _catch_up(self) -> None:
        """Some ranks may have taken a step that others saw fail, and joiners have taken none."""
        world = self.world
        own = self.steps if self._has_state else _JOINER if world.joined else _FOUNDER
        versions = array.array("q", [0] * world.size)
        world.allgather(array.array("q", [own]), versions)
        newest = max(versions)
        if newest == _JOINER:
            raise RuntimeError("every rank that held the model has been lost")
        if min(versions) == newest != _FOUNDER:
            return

        is_source = world.rank == versions.index(newest)
        state, _ = world.share_any_state(self._save() if is_source else None, int(is_source))
        if own != newest or own == _FOUNDER:
            self._load(state)
        self._has_state = True

    def _parts(self) -> list[Any]:
        parts = self._model, self._optimizer, self._scheduler
        return [part for part in parts if part is not None]

    def _save(self) -> memoryview:
        saved = io.BytesIO()
        torch.save((self.steps, [part.state_dict() for part in self._parts()]), saved)
        return saved.getbuffer()

    def _load(self, saved: memoryview) -> None:
        allowed = torch.serialization.get_safe_globals()
        with torch.serialization.safe_globals([g for g in _numpy_scalars() if g not in allowed]):
            steps, states = torch.load(io.BytesIO(saved), map_location="cpu", weights_only=True)
        if len(states) != len(self._parts()):
            raise ValueError("some ranks of the job have a scheduler, and others have none")
        for part, state in zip(self._parts(), states):
            part.load_state_dict(state)
        _undo_casts(self._optimizer, states[1])
        self.steps = steps


def _numpy_scalars() -> list[Any]:
    """What it takes to load a learning rate that a schedule has computed with NumPy."""
    numpy = sys.modules.get("numpy")
    if numpy is None:
        return []
    dtypes = {type(numpy.dtype(letter)) for letter in "?ilqfd"}
    return [numpy.float64(0).__reduce__()[0], numpy.dtype, *dtypes]


def _undo_casts(optimizer: torch.optim.Optimizer, saved: dict[str, Any]) -> None:
    """Loading casts state to its parameter's type, which the ranks that did not load have not."""
    for group, saved_group in zip(optimizer.param_groups, saved.get("param_groups", ())):
        for parameter, index in zip(group["params"], saved_group["params"]):
            for name, value in saved["state"].get(index, {}).items():
                loaded = optimizer.state[parameter].get(name)
                if torch.is_tensor(loaded) and loaded.dtype != value.dtype:
                    optimizer.state[parameter][name] = value.to(loaded.device)
