"""Orders one call on CUDA tensors against the streams around it."""

from __future__ import annotations

from collections.abc import Callable

import torch

import covey


class CallerStream:
    """The stream that was current when the call was made. The call starts after its work."""

    def __init__(self, comm: covey.Comm, device: torch.device) -> None:
        comm.attach_cuda(device.index)
        self.device = device
        self._stream = torch.cuda.current_stream(device)
        self._copied: torch.cuda.Event | None = None
        self._previous = covey.set_stream(self._stream.cuda_stream)

    def restore(self) -> None:
        """On the calling thread, once the call has started."""
        covey.set_stream(self._previous)

    def run(self, copy_back: Callable[[], None]) -> None:
        """On any thread. Staged copies were allocated on this stream, so they are read on it."""
        with torch.cuda.stream(self._stream):
            copy_back()
        self._copied = self._stream.record_event()

    def hand_over(self) -> None:
        """Makes the results ready for this thread's current stream. Covey's own are for any."""
        if self._copied is not None:
            torch.cuda.current_stream(self.device).wait_event(self._copied)
