"""A model and its optimizer keep training, with identical replicas, while ranks come and go."""

import collections
import contextlib
import os
import random
import re
import runpy
import sys
import time
import unittest
from pathlib import Path
from unittest import mock

import covey.torch
import numpy
import torch
import torch._dynamo  # An optimizer imports it, which is slow: once here, and not in every rank.
from torch import nn
from torch_rig import Forks, same, values

from support import tool
from support.ranks import Job

EXAMPLE = tool.ROOT / "examples" / "elastic_training.py"
KEY = "a key for the tests of elastic training"


class Members(Forks):
    def setUp(self):
        super().setUp()
        stack = contextlib.ExitStack()
        self.addCleanup(stack.close)
        self.ports = stack.enter_context(Job(0))
        self.seed = f"127.0.0.1:{self.ports.reserve_port()}"


class Example(Members):
    """The example itself, killed from outside at whatever point it has reached."""

    def start(self, **settings):
        port = self.ports.reserve_port() if settings.get("rank") != 0 else self.seed.split(":")[1]
        log = Path(self.folder, f"{port}.log")
        log.touch()

        def main():
            os.environ.update({f"COVEY_{name.upper()}": str(v) for name, v in settings.items()})
            os.environ.update(COVEY_KEY=KEY, COVEY_PORT=str(port), COVEY_LOG="error")
            sys.argv = [str(EXAMPLE), "--steps=1000000", "--report-every=1"]
            with log.open("w") as output, contextlib.redirect_stdout(output):
                runpy.run_path(str(EXAMPLE), run_name="__main__")

        member = self.fork(main)
        member.log, member.address = log, f"127.0.0.1:{port}"
        return member

    def reports(self, member):
        lines = re.findall(
            r"step (\d+): (\d+) ranks, loss (\S+), state (\w+)\n", member.log.read_text()
        )
        return [(int(step), int(size), float(loss), state) for step, size, loss, state in lines]

    def train_on(self, members, steps=5):
        """Returns once each has taken that many more steps in a world of just these."""
        deadline = time.monotonic() + tool.DEADLINE
        for member, seen in [(member, len(self.reports(member))) for member in members]:
            while [size for _, size, *_ in self.reports(member)[seen:]].count(len(members)) < steps:
                self.assertTrue(all(each.is_alive() for each in members), "a rank has failed")
                self.assertLess(time.monotonic(), deadline, "the job has stalled")
                time.sleep(0.02)

    def test_it_outlives_all_its_founders(self):
        living = [self.start(seed=self.seed, size=3, rank=rank) for rank in range(3)]
        everyone, chance = list(living), random.Random(5)
        self.train_on(living)
        for turn in range(6):
            living.pop(0 if turn < 3 else chance.randrange(3)).kill()
            if turn % 2:
                self.train_on(living)
            living.append(self.start(join=chance.choice(living).address))
            everyone.append(living[-1])
            self.train_on(living)

        leaver = living.pop(0)
        leaver.terminate()
        self.finish([leaver])
        self.assertTrue(leaver.log.read_text().endswith("left the job\n"))
        self.train_on(living, steps=50)

        states, losses = collections.defaultdict(set), {}
        for member in everyone:
            for step, _, losses[step], state in self.reports(member):
                states[step].add(state)
        self.assertEqual({step for step, seen in states.items() if len(seen) > 1}, set())
        self.assertEqual(len(set.union(*states.values())), len(states))
        curve = [losses[step] for step in sorted(losses)]
        self.assertLess(sum(curve[-10:]), sum(curve[:10]) / 2)


def replica(seed):
    torch.manual_seed(seed)
    model = nn.Sequential(nn.Linear(4, 6), nn.Tanh(), nn.Linear(6, 1))
    model.unused, model.sometimes = (nn.Parameter(torch.ones(2)) for _ in range(2))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9, weight_decay=0.1)
    return model, optimizer, torch.optim.lr_scheduler.StepLR(optimizer, 2, 0.8)


def loss_of(model, step, rank):
    loss = (model(values(rank + step, 5, 4) / 20) - 1).square().mean()
    return loss + model.sometimes.sum() if rank == 1 else loss


def clip(model):
    nn.utils.clip_grad_norm_(model.parameters(), 0.5)


def reference(sizes):
    """What one process reaches, in a step for each of these sizes of the world."""
    model, optimizer, scheduler = replica(0)
    for step, size in enumerate(sizes):
        optimizer.zero_grad()
        (sum(loss_of(model, step, rank) for rank in range(size)) / size).backward()
        clip(model)
        optimizer.step()
        scheduler.step()
    return model.state_dict()


class Steps(Members):
    """Losses at chosen points. Each step must count once, as if nothing had gone wrong."""

    def run_job(self, sizes, meddle):
        def main(rank):
            model, optimizer, scheduler = parts = replica(rank)
            world = covey.init(seed=self.seed, size=sizes[0], rank=rank, key=KEY, log="error")
            with covey.torch.Elastic(*parts, before_update=lambda: clip(model), world=world) as job:
                while job.steps < len(sizes):
                    optimizer.zero_grad()
                    loss_of(model, job.steps, job.world.rank).backward()
                    size, number = job.world.size, torch.tensor(job.world.rank * 2.0)
                    with meddle(job, rank) or contextlib.nullcontext():
                        if job.step(number):
                            same(number, torch.tensor(size - 1.0))
            self.assertEqual(scheduler.last_epoch, len(sizes))
            torch.testing.assert_close(model.state_dict(), reference(sizes))

        self.run_ranks(sizes[0], main)

    def test_a_step_that_all_see_fail_is_taken_again(self):
        def meddle(job, rank):
            if (rank, job.steps) == (0, 2):
                os._exit(0)

        self.run_job([3, 3, 2, 2, 2], meddle)

    def test_a_step_that_only_some_see_fail_is_handed_to_them(self):
        def meddle(job, rank):
            exchange = job._exchange

            def fail_at_the_end(metrics):
                exchange(metrics)
                job.world.agree(1)
                raise covey.PeerLostError("as if the last piece had not come")

            def succeed(metrics):
                exchange(metrics)
                with contextlib.suppress(covey.AbortedError):
                    job.world.agree(1)

            if job.steps == 2:
                return mock.patch.object(
                    job, "_exchange", succeed if rank == 2 else fail_at_the_end
                )

        self.run_job([3] * 5, meddle)

    def test_a_second_loss_during_recovery(self):
        """Rank 0 dies in step 2, and the rank that is then the first as the others catch up."""

        def meddle(job, rank):
            if (rank, job.steps) == (0, 2):
                os._exit(0)
            if (rank, job.steps) == (1, 2):
                return mock.patch.object(job, "_catch_up", lambda: os._exit(0))

        self.run_job([4, 4, 2, 2], meddle)


class Handover(Members):
    def test_the_state_arrives_as_it_is(self):
        """NAdam has float32 state beside any parameter, and this rate is a NumPy scalar."""

        def trained(steps):
            torch.manual_seed(0)
            model = nn.Linear(4, 2).bfloat16()
            optimizer = torch.optim.NAdam(model.parameters())
            scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda n: numpy.cos(n / 9))
            for _ in range(steps):
                model(values(0, 4).bfloat16()).sum().backward()
                optimizer.step()
                scheduler.step()
            return model, optimizer, scheduler

        def main(rank):
            parts, expected = trained(0 if rank else 3), trained(3)[1].state_dict()
            world = covey.init(seed=self.seed, size=2, rank=rank, key=KEY)
            with covey.torch.Elastic(*parts, world=world):
                got = parts[1].state_dict()
            same(got["state"], expected["state"])
            self.assertEqual(got["param_groups"], expected["param_groups"])

        self.run_ranks(2, main)


if __name__ == "__main__":
    unittest.main()
