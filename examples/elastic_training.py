"""Trains a small network while ranks are killed and added.

    covey run --elastic 2:3 -- python examples/elastic_training.py

Kill any rank: the others go on, and the launcher starts another, which joins them. Each prints a
digest of its model and optimizer, which is the same on all.
"""

from __future__ import annotations

import argparse
import hashlib
import os
import signal

import covey.torch
import torch
from torch import nn


def batch(step: int, rank: int) -> tuple[torch.Tensor, torch.Tensor]:
    """A function of the step and the rank, so that no rank has a place in the data to lose."""
    points = torch.randn(32, 8, generator=torch.Generator().manual_seed(step * 65536 + rank))
    return points, points.sin().sum(dim=1, keepdim=True)


def digest(model: nn.Module, optimizer: torch.optim.Optimizer) -> str:
    states = [model.state_dict(), *(optimizer.state[p] for p in model.parameters())]
    numbers = [state[name].tolist() for state in states for name in sorted(state)]
    return hashlib.sha256(repr(numbers).encode()).hexdigest()[:16]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=50_000)
    parser.add_argument("--report-every", type=int, default=500)
    arguments = parser.parse_args()

    torch.set_num_threads(1)
    model = nn.Sequential(nn.Linear(8, 64), nn.BatchNorm1d(64), nn.Tanh(), nn.Linear(64, 1))
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, arguments.steps)

    # As when a spot instance is given notice: this rank then leaves without failing a step.
    notices: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, _: notices.append(number))

    with covey.torch.Elastic(model, optimizer, scheduler) as job:
        print(f"process {os.getpid()} begins at step {job.steps}", flush=True)
        while job.steps < arguments.steps:
            if notices:
                job.world.leave()
            points, targets = batch(job.steps, job.world.rank)
            optimizer.zero_grad()
            loss = nn.functional.mse_loss(model(points), targets)
            loss.backward()
            mean_loss = loss.detach()
            if job.step(mean_loss) and job.steps % arguments.report_every == 0:
                print(
                    f"step {job.steps}: {job.world.size} ranks, loss {mean_loss:.4f}, "
                    f"state {digest(model, optimizer)}",
                    flush=True,
                )


if __name__ == "__main__":
    try:
        main()
    except covey.Left:
        print("left the job")
