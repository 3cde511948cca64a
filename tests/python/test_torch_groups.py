"""How the backend is found, how its groups form and end, and how its calls fail."""

import os
import signal
import sys
import threading
import unittest
from pathlib import Path

import covey
import torch
import torch.distributed as dist
from torch_rig import BRIEFLY, Forks, on_ranks, same, values

from support import tool

UNCHANGED_SCRIPT = """
import sys, torch, torch.distributed as dist
dist.init_process_group("covey")
number = torch.tensor(dist.get_rank() + 1)
dist.all_reduce(number)
sys.stdout.write(f"{type(dist.group.WORLD).__module__} gives {number}\\n")
dist.destroy_process_group()
"""


def total(group=None):
    dist.all_reduce(number := torch.tensor(10 ** dist.get_rank()), group=group)
    return int(number)


@unittest.skipUnless("TEST_WHEEL_FOLDER" in os.environ, "only an installation has an entry point")
class EntryPoint(Forks):
    def test_a_script_that_never_imports_covey_runs_under_torchrun(self):
        script = Path(self.folder, "script.py")
        script.write_text(UNCHANGED_SCRIPT)
        meeting = "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"
        torchrun = sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", *meeting
        done = tool.run(*torchrun, script)
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertEqual(done.stdout.count("covey.torch._group gives 3"), 2)


class Forming(Forks):
    @on_ranks(4)
    def test_new_groups(self, rank):
        members = [0, 1, 3], [2], [1, 2], [0, 1, 3], [0, 1, 2, 3]
        for ranks, group in [(ranks, dist.new_group(ranks)) for ranks in members]:
            if rank in ranks:
                self.assertEqual(total(group), sum(10**r for r in ranks))
                dist.broadcast(got := values(rank, 5), ranks[-1], group)
                same(got, values(ranks[-1], 5))
                self.assertEqual(group.comm.world_rank(group.rank()), rank)
                dist.destroy_process_group(group)
        if rank % 2:
            self.assertEqual(total(dist.new_group([1, 3], use_local_synchronization=True)), 1010)
        self.assertEqual(total(), 1111)

    def test_beside_gloo(self):
        for default, other in ("gloo", "covey"), ("covey", "gloo"):

            def main(rank, default=default, other=other):
                self.join_group(default, rank, 3)
                group = dist.new_group([0, 2], backend=other)
                if rank != 1:
                    self.assertEqual((group.name(), total(group)), (other, 101))
                self.assertEqual(total(), 111)

            self.run_ranks(3, main)

    def test_an_old_pytorch_is_refused(self):
        def main(rank):
            torch.__version__ = torch.torch_version.TorchVersion("2.6.0+cpu")
            with self.assertRaisesRegex(covey.ConfigError, "2.7 or later, not 2.6.0"):
                self.join_group("covey", rank, 1)

        self.run_ranks(1, main)

    @on_ranks(1)
    def test_alone(self, _):
        self.assertEqual((dist.get_backend(), total()), ("covey", 1))

    def test_a_store_is_used_again(self):
        """As by torchrun's next attempt. The first leaves its keys behind, and forms no group."""

        def join(rank, **options):
            store = dist.FileStore(f"{self.folder}/store", -1)
            dist.init_process_group("covey", store=store, rank=rank, world_size=3, **options)

        def wait_in_vain(rank):
            with self.assertRaisesRegex(covey.TimedOutError, "nothing from ranks 1, 2$"):
                join(rank, timeout=BRIEFLY)

        def main(rank):
            for _ in range(3):
                join(rank)
                self.assertEqual(total(), 111)
                comm = dist.group.WORLD.comm
                dist.destroy_process_group()
                self.assertTrue(comm.closed)

        self.run_ranks(1, wait_in_vain)
        self.run_ranks(3, main)


class Failures(Forks):
    @on_ranks(2)
    def test_the_callers_timeouts(self, rank):
        hasty, patient = dist.new_group(), dist.new_group()
        hasty.set_timeout(BRIEFLY)
        if rank == 0:
            with self.assertRaisesRegex(covey.TimedOutError, "rank 1") as caught:
                total(hasty)
            self.assertEqual(caught.exception.ranks, (1,))
            options = dist.BarrierOptions()
            options.timeout = BRIEFLY
            with self.assertRaisesRegex(covey.TimedOutError, "rank 1"):
                patient.barrier(options).wait()
            work = dist.irecv(got := torch.empty(5), 1)
            with self.assertRaisesRegex(covey.TimedOutError, "within 0.2 s"):
                work.wait(BRIEFLY)
        dist.barrier()
        if rank == 0:
            work.wait()
            same(got, values(1, 5))
        else:
            dist.send(values(1, 5), 0)

    @on_ranks(4)
    def test_a_monitored_barrier_names_all_who_are_missing(self, rank):
        watched, gloo = dist.new_group(), dist.new_group(backend="gloo")
        for group in None, watched, gloo:
            dist.monitored_barrier(group)
        if rank == 0:
            watched.comm.probe(2)  # It has reported.
            with self.assertRaisesRegex(covey.TimedOutError, "from ranks 1, 3:") as caught:
                dist.monitored_barrier(watched, BRIEFLY, wait_all_ranks=True)
            self.assertEqual(caught.exception.ranks, (1, 3))
        elif rank == 2:
            self.assertRaises(covey.TimedOutError, dist.monitored_barrier, watched)
        dist.barrier()

    @on_ranks(2)
    def test_the_timeout_of_a_new_group(self, rank):
        if rank == 0:
            alone = dist.new_group([0], timeout=BRIEFLY)
            with self.assertRaises(covey.TimedOutError):
                alone.recv([torch.empty(1)], 0, 0).wait()
            with self.assertRaisesRegex(covey.TimedOutError, "rank 1"):
                dist.new_group(timeout=BRIEFLY)
            dist.send(torch.empty(1), 1)
        else:
            dist.recv(torch.empty(1), 0)

    def test_a_death_fails_waits_futures_and_ddp(self):
        def main(rank):
            self.join_group("covey", rank, 2)
            model = torch.nn.parallel.DistributedDataParallel(
                torch.nn.Linear(3, 3), process_group=dist.new_group()
            )
            if rank == 1:
                dist.recv(torch.empty(1), 0)
                os._exit(0)
            work = dist.all_reduce(torch.ones(3), async_op=True)
            future = work.get_future()
            dist.send(torch.empty(1), 1)
            with self.assertRaisesRegex(RuntimeError, "PeerLostError.*rank 1"):
                future.wait()
            with self.assertRaises(covey.PeerLostError):
                work.wait()
            self.assertEqual((work.is_success(), work.exception().ranks), (False, (1,)))
            with self.assertRaisesRegex(RuntimeError, "rank 1"):
                model(torch.ones(3)).sum().backward()

        self.run_ranks(2, main)

    @on_ranks(2)
    def test_ctrl_c(self, rank):
        if rank == 0:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            with self.assertRaises(KeyboardInterrupt):
                threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
                total()
            dist.send(torch.empty(1), 1)
        else:
            dist.recv(torch.empty(1), 0)

    @on_ranks(2)
    def test_differing_lengths(self, rank):
        if rank == 0:
            dist.send(torch.ones(3), 1)
            dist.send(torch.ones(5), 1)
        else:
            with self.assertRaisesRegex(covey.MismatchError, "sent 12 bytes for a tensor of 16"):
                dist.recv(torch.ones(4), 0)
            with self.assertRaises(covey.TruncatedError):
                dist.recv(torch.ones(4), 0)
        dist.barrier()
        with self.assertRaisesRegex(covey.MismatchError, "count=3"):
            dist.all_reduce(torch.ones(3 + rank))

    @on_ranks(2)
    def test_what_all_refuse_does_no_harm(self, _):
        world, one, two = dist.group.WORLD, torch.ones(1), torch.ones(2)
        refusals = {
            "is on meta": (dist.all_reduce, one.to("meta")),
            "float8_e5m2 with SUM": (dist.all_reduce, one.to(torch.float8_e5m2)),
            "float32 with PREMUL_SUM": (dist.all_reduce, one, dist._make_nccl_premul_sum(2.0)),
            "band": (dist.all_reduce, one, dist.ReduceOp.BAND),
            "sparse tensors take SUM": (dist.all_reduce, one.to_sparse(), dist.ReduceOp.MAX),
            "layout torch.sparse_coo": (dist.broadcast, one.to_sparse(), 0),
            "3 tensors for 2 ranks": (dist.all_gather, [one] * 3, one),
            "has 1 elements, but should have 2": (dist.all_gather, [two, two], one),
            "cannot share 1 rows": (dist.all_to_all_single, one, one),
            r"\[3, -1\] does not split 2": (dist.all_to_all_single, two, two, [3, -1]),
            "mixes torch.float32 and torch.int32": (world.allgather, [[one, one.int()]], [one]),
        }
        for text, (call, *arguments) in refusals.items():
            with self.assertRaisesRegex(covey.ArgumentError, text):
                call(*arguments)
            self.assertEqual(total(), 11)

    @on_ranks(2)
    def test_what_one_refuses_never_matches_its_next_call(self, rank):
        if rank == 0:
            with self.assertRaises(covey.ArgumentError):
                dist.all_reduce(torch.tensor(1, device="meta"))
        with self.assertRaises(covey.MismatchError):
            total()


if __name__ == "__main__":
    unittest.main()
