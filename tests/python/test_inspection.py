"""Counters and inspections. tests/insight checks what they say of jobs in trouble."""

import os
import unittest

import covey
from rig import RANKS, LocalJob, at_once, new_seed, values

from support import tool


class Counters(LocalJob):
    def test_each_kind_of_operation_is_counted(self):
        before = self.worlds[0].counters()

        def work(world):
            world.allreduce(values(world.rank, 10))
            if world.rank == 0:
                world.send(b"seven..", 1)
            elif world.rank == 1:
                world.recv(bytearray(64), 0)

        at_once(work, self.worlds)
        sender, receiver = (world.counters() for world in self.worlds[:2])
        self.assertEqual(sender.collectives - before.collectives, 1)
        self.assertEqual(sender.collective_bytes - before.collective_bytes, 40)
        self.assertEqual((sender.sends, sender.sent_bytes, sender.receives), (1, 7, 0))
        self.assertEqual((receiver.sends, receiver.receives, receiver.received_bytes), (0, 1, 7))
        self.assertEqual(sender.links["shm"].peers, RANKS - 1)
        self.assertGreater(sender.links["shm"].sent_bytes, before.links["shm"].sent_bytes)


class Inspections(unittest.TestCase):
    def test_a_job_is_seen_from_outside(self):
        seed, key = new_seed(self), covey.generate_key()
        settings = {"seed": seed, "size": 2, "key": key, "job": "seen", "timeout": tool.DEADLINE}
        worlds = at_once(lambda rank: covey.init(rank=rank, **settings), [0, 1])
        for world in worlds:
            self.addCleanup(world.close)
        at_once(covey.Comm.barrier, worlds)

        found = covey.inspect(seed, tool.DEADLINE, key=key)
        self.assertEqual((found.job, found.epoch, found.asked), ("seen", 0, 0))
        self.assertEqual([report.rank for report in found.ranks], [0, 1])
        for report in found.ranks:
            self.assertEqual((report.state, report.pid), (covey.RankState.RUNNING, os.getpid()))
            self.assertEqual((report.collective, report.sequence), ("barrier #1", 1))
            self.assertEqual((report.waits_for, report.deadlocked), (None, False))
            self.assertEqual(report.counters.collectives, 1)
        with self.assertRaisesRegex(covey.AuthError, "its key differs"):
            covey.inspect(seed, tool.DEADLINE, key=covey.generate_key())

    def test_the_instruction_set_is_named(self):
        self.assertRegex(covey.instruction_set(), "^(avx|neon|scalar)")


if __name__ == "__main__":
    unittest.main()
