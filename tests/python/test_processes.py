"""The GIL, signals, forks, deaths and exits, with a process for each rank."""

import unittest

from rig import Processes, new_seed

from support.ranks import BRIEF, on_each_link

INTERRUPTED = "KeyboardInterrupt ()"


class Interpreter(Processes):
    def launch_pair(self, role, *arguments, **settings):
        """Unlike `launch`, it keeps no seed in `self`, so several jobs may start at once."""
        settings |= {"seed": new_seed(self), "size": 2}
        return [self.start(role, *arguments, rank=rank, **settings) for rank in range(2)]

    @on_each_link
    def test_a_rank_that_holds_the_gil_stays_a_member(self, link):
        for rank in self.launch_pair("hold_the_gil", 3 * BRIEF, dead_after=BRIEF, **link):
            rank.says("3")
            rank.ends()

    def test_an_error_names_the_dead(self):
        first, second, third = self.launch(3, "wait_for_the_dead")
        for rank in first, second, third:
            rank.says("6")
        third.kill()
        second.go()
        for rank in first, second:
            rank.says("PeerLostError (2,)")

    @on_each_link
    def test_ctrl_c_ends_a_wait_and_frees_its_array(self, link):
        first, second = self.launch_pair("press_ctrl_c", **link)
        for rank in first, second:
            rank.says("ready")
        first.go()
        first.says(INTERRUPTED, INTERRUPTED, f"{INTERRUPTED} {INTERRUPTED}")
        second.go()
        first.says("b'late' b'later' 3")
        self.assertRegex(second.hear(), r"^AbortedError \(0?,?\) 3$")

    def test_ctrl_c_ends_the_wait_for_a_job(self):
        rank = self.start("press_ctrl_c_while_forming", seed=new_seed(self), size=2, rank=0)
        rank.says(INTERRUPTED)
        rank.ends()

    def test_a_signal_handler_runs_during_a_wait(self):
        self.start("handle_a_signal").says("b'alarm'")

    def test_a_forked_child_leaves_the_job_alone(self):
        for rank in self.launch(2, "fork"):
            rank.says("ArgumentError () ArgumentError () b'kept'", "1", "0 b'after' 3")
            rank.ends()

    def test_a_data_loader_may_fork(self):
        for rank in self.launch(2, "load_data"):
            rank.says(str([2 * i + 1 for i in range(8)]))
            rank.ends()

    def test_an_exit_delivers_and_says_goodbye(self):
        first, second = self.launch(2, "exit_untidily")
        first.says("AbortedError ()")
        first.ends()
        self.assertEqual(len(first.seen), 1, first.seen)
        second.go()
        second.says("b'last words'")
        self.assertRegex(second.hear(), "closed|left")

    def test_a_process_that_multiprocessing_forked_says_goodbye(self):
        first, second = self.launch(2, "end_as_a_forked_process")
        second.says("LEFT")
        first.ends()

    def test_a_question_during_a_reduction_does_not_deadlock(self):
        self.start("ask_during_a_reduction").says("1")

    def test_a_reduction_that_raises_ends_its_rank(self):
        first, second = self.launch(2, "raise_in_a_reduction")
        second.ends(1)
        self.assertIn("a reduction or a codec must not call Covey", "".join(second.seen))
        first.says("PeerLostError (1,)")


if __name__ == "__main__":
    unittest.main()
