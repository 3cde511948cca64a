"""covey run --elastic, with real ranks and with scripts that only say they have joined."""

import os
import re
import signal
import tempfile
import unittest
from pathlib import Path

from test_run import IDLE, read_line, sh

from support import tool

RANK = tool.program("elastic_rank")

# A fake rank says what covey_init would, on a descriptor that sh cannot name.
JOIN = "bash -c 'printf %016d 0 >&1023'"


def await_world(job, size):
    """The pids, in rank order, once `size` ranks have said that they are in such a world."""
    pids = {}
    while len(pids) < size:
        pid, rank, of = map(int, re.findall(r"\d+", read_line(job.stdout.fileno()))[1:])
        if of == size:
            pids[rank] = pid
    return [pids[rank] for rank in range(size)]


class InFolder(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)


class RealRanks(InFolder):
    def test_killed_ranks_come_back_as_joiners(self):
        for flags in [], ["--hosts=localhost:3"]:
            done = self.folder / str(len(flags))
            with tool.start(tool.COVEY, "run", "--elastic=2:3", *flags, RANK, done) as job:
                pids = await_world(job, 3)
                for _ in range(3):  # so no founder is left
                    os.kill(pids[0], signal.SIGKILL)
                    survivors, pids = pids[1:], await_world(job, 3)
                    self.assertEqual(pids[:2], survivors)
                done.touch()
                result = tool.finish(job)
            self.assertEqual(result.returncode, 0, result.stderr)
            self.assertEqual(result.stderr.count("signal 9 (Killed); starting it again"), 3)

    def test_a_program_that_outlives_its_wrapper_makes_way(self):
        script = f"trap '' TERM; echo $$ >wrapper$COVEY_RANK; {RANK} done; exit"
        with tool.start(*sh(3, script, "--elastic=2:3"), cwd=self.folder) as job:
            first, _, last = await_world(job, 3)
            os.kill(int((self.folder / "wrapper1").read_text()), signal.SIGKILL)
            self.assertEqual(await_world(job, 3)[:2], [first, last])
            (self.folder / "done").touch()
            result = tool.finish(job)
        self.assertEqual(result.returncode, 0, result.stderr)

    def test_a_rank_that_dies_before_the_job_forms_comes_back_as_a_founder(self):
        script = f"mkdir $COVEY_RANK 2>/dev/null && exit 1; exec {RANK}"
        result = tool.run(*sh(2, script, "--elastic=2:2"), cwd=self.folder)
        self.assertEqual((result.returncode, result.stdout.count(" of 2")), (0, 2), result.stderr)


class FakeRanks(InFolder):
    def run_job(self, ranks, script, *flags):
        return tool.run(*sh(ranks, script, "--grace=0", *flags), cwd=self.folder)

    def test_a_joiner_gets_the_members_and_no_place(self):
        script = f"""
[ "$COVEY_JOIN" ] && env | grep ^COVEY_ && touch joined && exit
{JOIN}; [ $COVEY_RANK = 0 ] && exit 1
echo "MEMBER=127.0.0.1:$COVEY_PORT"; until [ -e joined ]; do sleep 0.01; done"""
        result = self.run_job(2, script, "--elastic=1:5")
        seen = dict(re.findall(r"(?:COVEY_)?(\w+)=(.*)", result.stdout))
        self.assertEqual(
            set(seen), {"MEMBER", "JOIN", "PORT", "JOB", "KEY", "MIN_SIZE", "MAX_SIZE"}
        )
        self.assertEqual(
            [seen["JOIN"], seen["MIN_SIZE"], seen["MAX_SIZE"]], [seen["MEMBER"], *"15"]
        )

    def test_every_rank_first_starts_as_a_founder(self):
        result = self.run_job(40, f"{JOIN}; echo $COVEY_RANK", "--elastic=1:40", "--no-tag")
        self.assertCountEqual(result.stdout.splitlines(), map(str, range(40)))

    def test_restarts_are_bounded(self):
        script = f'{JOIN}; [ "$COVEY_RANK" = 0 ] && {IDLE}; echo started; exit 7'
        result = self.run_job(2, script, "--elastic=2:2", "--max-restarts=2")
        self.assertEqual((result.returncode, result.stdout), (7, "[1] started\n" * 3))
        self.assertRegex(result.stderr, r"(?s)in 0.1 s.*in 0.2 s.*giving it up.*too few ranks")

    def test_a_job_whose_members_are_all_gone_is_not_founded_again(self):
        result = self.run_job(1, f"{JOIN}; echo started; exit 7", "--elastic=1:1")
        self.assertEqual((result.returncode, result.stdout), (7, "[0] started\n"))

    def test_nothing_starts_again_once_the_job_is_finishing(self):
        script = f"""
{JOIN}; echo started; [ $COVEY_RANK = 0 ] && echo $$ >pid && exit
until [ -s pid ] && ! kill -0 $(cat pid) 2>/dev/null; do sleep 0.01; done
[ $COVEY_RANK = 1 ] && exit 7; sleep 0.3"""
        for least, status in (2, 0), (3, 7):
            (self.folder / "pid").write_text("")
            result = self.run_job(3, script, f"--elastic={least}:3")
            self.assertEqual((result.returncode, result.stdout.count("started")), (status, 3))

    def test_a_waiting_joiner_is_stopped_at_the_end(self):
        script = f"""
[ "$COVEY_JOIN" ] && touch waiting && {IDLE}
{JOIN}; [ $COVEY_RANK = 1 ] && exit 1; until [ -e waiting ]; do sleep 0.01; done"""
        self.assertEqual(self.run_job(2, script, "--elastic=1:2").returncode, 0)

    def test_a_signal_to_stop_restarts_nothing(self):
        with tool.start(*sh(1, f"echo started; exec {IDLE}", "--elastic=1:1")) as job:
            read_line(job.stdout.fileno())
            job.terminate()
            result = tool.finish(job)
        self.assertEqual((result.returncode, result.stdout), (128 + signal.SIGTERM, ""))


if __name__ == "__main__":
    unittest.main()
