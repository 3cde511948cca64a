"""Covey's compressors as a communication hook of DistributedDataParallel."""

# DDP compares a hook's annotations with classes, so here they must not be postponed.
from typing import Optional

import torch
import torch.distributed as dist

from .. import ArgumentError, Compressor
from ._group import ProcessGroup


class CompressionState:
    """For `model.register_comm_hook(state, compression_hook)`. Each model needs its own.

    Args:
        compressor: Such as `covey.Compressor.top_k(0.01)`.
        group: The model's process group, if that is not the default one.
        error_feedback: Adds what compression left out of a gradient to the next one. It takes
            four bytes for each parameter.
    """

    def __init__(
        self,
        compressor: Compressor,
        group: Optional[dist.ProcessGroup] = None,
        *,
        error_feedback: bool = True,
    ) -> None:
        group = dist.group.WORLD if group is None else group
        if not isinstance(group, ProcessGroup):
            raise ArgumentError('compression needs a process group whose backend is "covey"')
        self.compressor = compressor
        self.group = group
        self.error_feedback = error_feedback
        self.residuals: dict[torch.Tensor, torch.Tensor] = {}
        """By parameter, what has yet to be sent."""
        self._buckets: dict[int, tuple[list[int], torch.Tensor]] = {}

    def _residual(self, bucket: dist.GradBucket) -> torch.Tensor:
        """DDP lays its buckets out anew after the first step; residuals follow their parameters."""
        parameters = bucket.parameters()
        layout = [id(parameter) for parameter in parameters]
        known = self._buckets.get(bucket.index())
        if known is not None and known[0] == layout:
            return known[1]
        whole = torch.zeros_like(bucket.buffer(), dtype=torch.float32)
        for parameter, part in zip(parameters, whole.split([p.numel() for p in parameters])):
            if parameter in self.residuals:
                part.copy_(self.residuals[parameter])
            self.residuals[parameter] = part
        self._buckets[bucket.index()] = layout, whole
        return whole


def compression_hook(
    state: CompressionState, bucket: dist.GradBucket
) -> torch.futures.Future[torch.Tensor]:
    """Averages a bucket of gradients as the state's compressor sends them."""
    gradients = bucket.buffer()
    if gradients.is_sparse or not gradients.is_floating_point():
        raise ArgumentError("only dense, real gradients can be compressed")
    floats = gradients.float()
    residual = state._residual(bucket) if state.error_feedback else None

    def deliver(ended: torch.futures.Future[list[torch.Tensor]]) -> torch.Tensor:
        ended.wait()
        return gradients if floats is gradients else gradients.copy_(floats)

    work = state.group.average_compressed(floats, state.compressor, residual)
    return work.get_future().then(deliver)
