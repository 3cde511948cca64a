"""Every block of Python in the manual runs, on two ranks."""

import contextlib
import io
import os
import unittest

import covey.torch
import numpy
import torch
from torch.nn.parallel import DistributedDataParallel
from torch_rig import Forks

from support.manual import PAGES, blocks
from support.ranks import reserve_port

# tests/launchers runs MLX.
ELSEWHERE = {"mlx.md"}


def surroundings(block, cleanup):
    """The names that blocks take for granted."""
    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    names = {
        "covey": covey,
        "torch": torch,
        "DistributedDataParallel": DistributedDataParallel,
        "model": model,
        "optimizer": optimizer,
        "scheduler": torch.optim.lr_scheduler.StepLR(optimizer, 10),
        "batch": lambda step, rank, size: torch.full((2, 4), (step + rank) % size / 4),
        "loss_of": lambda model, data: model(data).square().mean(),
        "gradients": numpy.ones(4, numpy.float32),
    }
    if "DistributedDataParallel" in block:
        torch.distributed.init_process_group("covey")
    elif "world." in block and not block.startswith(("import", "with")):
        names["world"] = cleanup.enter_context(covey.init())
    return names


def run_block(rank, block, ports):
    os.environ.update(RANK=str(rank), WORLD_SIZE="2", MASTER_ADDR="127.0.0.1")
    os.environ.update(MASTER_PORT=str(ports[0]), COVEY_SEED=f"127.0.0.1:{ports[1]}")
    with contextlib.ExitStack() as cleanup, contextlib.redirect_stdout(io.StringIO()):
        exec(block.replace("10_000", "10"), surroundings(block, cleanup))
        if torch.distributed.is_initialized():
            torch.distributed.barrier()
            torch.distributed.destroy_process_group()


class Manual(Forks):
    def test_every_block(self):
        found = [(page.name, block) for page in PAGES for block in blocks(page, "python")]
        self.assertGreater(len(found), 5)
        surroundings("", None)  # An optimizer imports much: once here, and not in every rank.
        for name, block in found:
            if name not in ELSEWHERE:
                with self.subTest(name, block=block), contextlib.ExitStack() as held:
                    ports = reserve_port(held), reserve_port(held)
                    self.finish([self.fork(run_block, rank, block, ports) for rank in (0, 1)])


if __name__ == "__main__":
    unittest.main()
