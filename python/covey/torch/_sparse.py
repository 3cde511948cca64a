"""The allreduce of sparse tensors, such as the gradients of a sparse embedding."""

from __future__ import annotations

import array
import math

import torch

from .. import Comm, MismatchError, Op, Request
from ._staging import RefusedError, Staging, width


def start_allreduce(
    comm: Comm, staging: Staging, tensor: torch.Tensor, op: Op
) -> list[Request[None] | None]:
    """Every rank gathers all the entries, and adds them up. It first waits for their numbers."""
    if op is not Op.SUM:
        raise RefusedError(f"sparse tensors take SUM, not {op.name}")
    own = tensor.detach().coalesce()
    places, values = own.indices().t(), own.values()
    sent = staging.read(places), staging.read(values)

    # A tuple of integers has one hash in every process.
    form = hash((own.sparse_dim(), *own.shape))
    told = array.array("q", [0, 0] * comm.size)
    comm.allgather(array.array("q", [len(values), form]), told)
    entries, forms = told[::2], told[1::2]
    for rank, theirs in enumerate(forms):
        if theirs != form:
            raise MismatchError(f"rank {rank}'s sparse tensor is not of shape {tuple(own.shape)}")

    gathered = [part.new_empty((sum(entries), *part.shape[1:])) for part in (places, values)]
    requests = []
    for send, whole in zip(sent, gathered):
        each = math.prod(whole.shape[1:]) * width(whole.dtype)
        counts = [number * each for number in entries]
        requests.append(staging.calls.allgatherv(send, staging.write(whole), counts))

    def add_up() -> None:
        # A sparse tensor takes over its source's parts, which must suit its own mode.
        with torch.inference_mode(tensor.is_inference()), torch.no_grad():
            total = torch.sparse_coo_tensor(
                gathered[0].t(), gathered[1], own.shape, check_invariants=True
            )
            tensor.copy_(total.coalesce())

    staging.afterwards(add_up)
    return requests
