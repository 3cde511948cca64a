"""Recovering, resizing and sharing state, with ranks that are really killed."""

import queue
import time
import unittest

import covey
from rig import LocalJob, Processes, on_every_rank, same, values

from support.tool import DEADLINE


class Calls(LocalJob):
    @on_every_rank
    def test_the_newest_state_wins(self, world):
        version = (5, 2**63, 2**63)[world.rank]
        state = values(world.rank, 1000)
        self.assertEqual(world.share_state(state, version), 2**63)
        same(state, values(1, 1000))
        self.assertEqual(world.share_any_state(b"x" * world.rank, version), (b"x", 2**63))
        self.assertEqual(world.share_any_state(None, 0), (b"", 0))

    @on_every_rank
    def test_a_refused_state_is_not_matched_with_the_next(self, world):
        if world.rank == 1:
            self.assertRaisesRegex(covey.ArgumentError, "read-only", world.share_state, b"x", 1)
        self.assertRaises(covey.MismatchError, world.share_state, bytearray(1), 1)

    @on_every_rank
    def test_agreeing_and_shrinking(self, world):
        self.assertEqual(world.agree(0xF0 | 1 << world.rank), 0xF0)
        self.assertEqual((world.resize(), world.joined, world.lost_ranks()), (None, False, []))
        self.assertIs(world.health(1), covey.Health.ALIVE)
        with world.duplicate() as group:
            world.barrier()
            if world.rank == 0:
                self.assertRaises(covey.Left, group.shrink, [0])
            else:
                with group.shrink([0]) as rest:
                    self.assertEqual([world.translate_rank(r, rest) for r in (0, 2)], [None, 1])
                    self.assertEqual([rest.member_rank(m) for m in (0, 1)], [None, 0])
            world.barrier()

    def test_a_listener_hears_of_a_close(self):
        changes = queue.SimpleQueue()
        self.worlds[0].on_change(changes.put)
        self.worlds[2].close()
        change = changes.get(timeout=DEADLINE)
        self.assertEqual(
            (change.kind, change.member, change.world), (covey.ChangeKind.LEFT, 2, None)
        )
        self.worlds[0].on_change(None)


class Deaths(Processes):
    def step(self, ranks, *lines):
        for rank in ranks:
            rank.go()
        for rank in ranks:
            rank.says(*lines)

    def test_a_job_outlives_its_founder_and_lets_a_rank_go(self):
        founder, second, third = self.launch(3, "outlive")
        for rank in founder, second, third:
            rank.says("b'weights' 0 [0, 1, 2] 6")
        founder.kill()
        self.step([second, third], "LOST 0 True LOST", "b'weights' 1 [1, 2] 3")

        third.process.terminate()
        third.says("leaving")
        third.go()
        self.step([second], "b'weights' 2 [1] 1")
        third.says("left")
        third.ends()

    def test_a_joiner_gets_the_state(self):
        founders = self.launch(2, "outlive")
        for rank in founders:
            rank.says("b'weights' 0 [0, 1] 3")
        joiner = self.start("outlive", join=self.seed)
        deadline = time.monotonic() + DEADLINE
        line = ""
        while not line.endswith("[0, 1, 2] 6") and time.monotonic() < deadline:
            self.step(founders)
            line = founders[0].hear()
            founders[1].says(line)
        joiner.says(line)
        self.assertRegex(line, r"^b'weights' [1-9]\d* \[0, 1, 2\] 6$")

    def test_an_error_carries_every_lost_rank(self):
        ranks = self.launch(3, "blame_two")
        for rank in ranks:
            rank.says("6")
        ranks[0].kill()
        ranks[2].kill()
        ranks[1].says("[0, 2] 1")

    def test_a_recovery_goes_on_after_ctrl_c(self):
        first, second = self.launch(2, "press_ctrl_c_while_meeting")
        for rank in first, second:
            rank.says("ready")
        first.go()
        first.says(f"KeyboardInterrupt () {ord('e')} KeyboardInterrupt ()")
        second.go()
        for rank in first, second:
            rank.says("3")
            rank.ends()


if __name__ == "__main__":
    unittest.main()
