"""A call in progress, as PyTorch waits for it."""

from __future__ import annotations

import contextlib
import math
import threading
import time
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from .. import Request, TimedOutError
from ._staging import Staging

_thread = threading.local()


class _Ended(dist.Work):
    """What every call gives that was made without `async_op`, and so has ended."""

    def wait(self, timeout: timedelta | None = None) -> bool:
        return True

    def is_completed(self) -> bool:
        return True


ENDED = _Ended()


class Work(dist.Work):
    """Any thread may use it, any number of times."""

    def __init__(
        self,
        requests: Sequence[Request[Any]],
        staging: Staging,
        outputs: list[torch.Tensor],
        unfinished: dict[Work, None],
    ) -> None:
        """It takes itself out of `unfinished` when it is seen to have ended."""
        dist.Work.__init__(self)
        self.requests = requests
        self._staging = staging
        self._outputs = outputs
        self._unfinished = unfinished

    def wait(self, timeout: timedelta | None = None) -> bool:
        """Raises what the call failed with. If `timeout` runs out, the call goes on."""
        if timeout and not self._ends_within(timeout.total_seconds()):
            raise TimedOutError(f"the call has not ended within {timeout.total_seconds():g} s")
        try:
            for request in self.requests:
                request.wait()
            self._staging.finish()
        except Exception:
            self._ends_within(math.inf)  # so that nothing uses the tensors after the error
            self._unfinished.pop(self, None)
            raise
        self._unfinished.pop(self, None)
        return True

    def is_completed(self) -> bool:
        if not self._ends_within(0):
            return False
        with contextlib.suppress(Exception):  # It is raised again by each wait.
            self.wait()
        return True

    def is_success(self) -> bool:
        return self.exception() is None

    def exception(self) -> Exception | None:
        try:
            if self._ends_within(0):
                self.wait()
        except Exception as error:
            return error
        return None

    def result(self) -> list[torch.Tensor]:
        self.wait()
        return self._outputs

    def synchronize(self) -> None:
        self.wait()

    def source_rank(self) -> int:
        """The sender of what a receive got."""
        return int(self.requests[0].wait().peer)

    _source_rank = source_rank

    def get_future(self) -> torch.futures.Future[list[torch.Tensor]]:
        stream = self._staging.stream
        ended = torch.futures.Future(devices=[stream.device] if stream else None)
        # Only a callback that raises fails a future in a way that C++, and so DDP, can see.
        future = ended.then(lambda _: self.result())
        if getattr(_thread, "completing", False):
            # Callbacks run one at a time, and this one may wait for the future, as PowerSGD's do.
            self._ends_within(math.inf)
        self._complete_at_end(ended)
        return future

    def _complete_at_end(self, ended: torch.futures.Future[None]) -> None:
        for request in self.requests:
            if not request.test():
                request.add_done_callback(lambda _: self._complete_at_end(ended))
                return
        outer, _thread.completing = getattr(_thread, "completing", False), True
        try:
            ended.set_result(None)
        finally:
            _thread.completing = outer

    def _ends_within(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        return all(request.test(deadline - time.monotonic()) for request in self.requests)
