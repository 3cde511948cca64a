"""Host lists and files, and the agent, which for localhost needs no ssh."""

import json
import os
import signal
import tempfile
import unittest
from pathlib import Path

from test_run import IDLE, await_state, read_numbers, sh

from support import tool

LINES = "a slots=2\nme@b\n[fd00::1] slots=1\n"
PLACES = "0 a\n1 a\n2 me@b\n3 fd00::1\n"
ENTRIES = [{"ssh": "a", "ips": ["10.0.0.1"], "rdma": [None]}, {"ssh": "b", "ips": []}]
HERE = "--hosts=localhost"


def with_file(content, *arguments):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "hosts").write_bytes(content.encode() if isinstance(content, str) else content)
        return tool.covey("run", "--hostfile", "hosts", *(arguments or ["--dry-run"]), cwd=folder)


class Files(unittest.TestCase):
    def test_lines_as_people_save_them(self):
        for content in [
            LINES,
            LINES.rstrip(),
            "\ufeff" + LINES.replace("\n", "\r\n"),
            LINES.replace("\n", "\r"),
            "# the lab\n\n" + LINES.replace("\n", " # été\n \t\n"),
            LINES.replace(" ", "\u00a0").replace("=", " = ").replace("\n", "\t\n  "),
            "a:2\nme@b:1\n[fd00::1]:1\n",
            "a\na\nme@b\nfd00::1\n",
            "a max_slots=2\nme@b SLOTS=1 max-slots=4\n[fd00::1]\n",
        ]:
            with self.subTest(content):
                self.assertEqual(with_file(content).stdout, PLACES)
        self.assertEqual(with_file("[::2]:2").stdout, "0 ::2\n1 ::2\n")

    def test_json_as_people_save_it(self):
        for value in ENTRIES, {"backend": "ring", "envs": [], "hosts": ENTRIES}:
            text = json.dumps(value, indent=2)
            for content in text, "\ufeff\r\n" + text.replace("\n", "\r\n"):
                self.assertEqual(with_file(content).stdout, "0 a 10.0.0.1\n1 b\n")

    def test_a_broken_one_gets_its_line_and_cause(self):
        for content, text in [
            ("", "1: the file names no host"),
            ("a\r\n\r\nb slots=0", "3: a number of slots"),
            ("a\rb slots=2x", "2: a number of slots"),
            ("a slots=99999999999999999999", "1: a number of slots"),
            ("a:2 slots=2", "1: the slots are given twice"),
            ("a slots=3 max_slots=2", "1: slots is more"),
            ("a\nb c", "2: expected one host"),
            ("-v", "1: expected a host's name"),
            ("a,b", "1: expected a host's name"),
            ("a\n[fd00::1", "2: "),
            ("[nope]", "1: expected an IPv6 address"),
            ("a" * 1000, "1: the line is too long"),
            ("a\n".encode("utf-16"), "1: this is UTF-16"),
            ('[{"ssh": "a"},\n{"ssh": "b",}]', "2: JSON allows no comma"),
            ('[{"ssh": "a"},\n{"ssh" "b"}]', "2: ':' expected"),
            ('[\n{"ssh": "a"},\n]', "3: JSON allows no comma before a closing bracket"),
            ('[{"ssh": "a"},\n\n{"host": "b"}]', "3: expected an object with"),
            (
                '{"x": [1],\n"hosts": [\n{"ssh": "a"},\n{"ssh": "b", "ips": 7}]}',
                "4: expected a list",
            ),
            ('{"hosts": [{"ssh": "a"}],\n"envs": ["A"]}', '2: expected "NAME=value"'),
            ('// lab\n[{"ssh": "a"}]', "1: a host file in JSON can have no comment"),
            ("\n{}", '2: expected this object to have a list under "hosts"'),
        ]:
            with self.subTest(content):
                result = with_file(content)
                self.assertEqual((result.returncode, result.stdout), (2, ""))
                self.assertIn(f"covey run: hosts:{text}", result.stderr)

    def test_a_files_variables_reach_the_ranks(self):
        content = json.dumps({"envs": ["A=b c"], "hosts": [{"ssh": "127.0.0.1"}]})
        self.assertEqual(with_file(content, "printenv", "A").stdout, "[0] b c\n")


class Placement(unittest.TestCase):
    def test_ranks_fill_slots_or_else_spread(self):
        for hosts, flags, expected in [
            ("a, b", [], "ab"),
            ("a,b", ["-n5"], "aaabb"),
            ("a,b,c", ["-n2"], "ab"),
            ("a:1,b:3", ["-n3"], "abb"),
            ("a:4,b:4", ["--elastic=2:5"], "aaaab"),
            ("a,b", ["--elastic=4:8"], "aabb"),
        ]:
            result = tool.covey("run", "--dry-run", "--hosts", hosts, *flags)
            self.assertEqual("".join(result.stdout.split()[1::2]), expected)

    def test_bad_command_lines(self):
        for arguments, text in [
            (["--hosts=a,,b"], "name is missing"),
            (["--hosts=a:2", "-n3"], "do not fit"),
            (["--hosts=a", "--hostfile=b"], "not both"),
            (["--hostfile=/nonexistent"], "cannot read /nonexistent"),
            (["--elastic=3"], "MIN:MAX"),
            (["--elastic=3:2"], "from 3 to"),
            (["--elastic=2:3", "-n4"], "outside"),
        ]:
            result = tool.covey("run", "--dry-run", *arguments)
            self.assertEqual(result.returncode, 2)
            self.assertIn(text, result.stderr)


class Agent(unittest.TestCase):
    def test_a_job_forms(self):
        result = tool.covey("run", "--hosts=localhost:2", tool.program("placed_rank"))
        self.assertCountEqual(
            result.stdout.splitlines(), [f"[{r}] {r} of 2 by shm" for r in (0, 1)]
        )

    def test_input_and_output_pass_unchanged(self):
        data = os.urandom(3 << 20)
        result = tool.run(*sh(1, "cat", "--no-tag", HERE), input=data, text=False)
        self.assertTrue(result.stdout == data)

    def test_a_program_that_cannot_be_started(self):
        result = tool.covey("run", HERE, "no-such-program-here")
        self.assertEqual(result.returncode, 127)
        self.assertIn("cannot run 'no-such-program-here'", result.stderr)

    def test_a_reader_that_leaves_ends_the_job(self):
        with tool.start(*sh(1, "exec yes", HERE)) as job:
            job.stdout.close()
            self.assertEqual(job.wait(tool.DEADLINE), 128 + signal.SIGPIPE)

    def test_unread_input_and_output_do_not_hold_up_a_signal(self):
        script = f"trap 'echo 1 >&2' USR1; yes & echo $! >&2; wait; {IDLE}"
        with open("/dev/zero") as zeros, tool.start(*sh(1, script, HERE), stdin=zeros) as job:
            [writer] = read_numbers(job.stderr, 1)
            await_state(writer, "S")
            job.send_signal(signal.SIGUSR1)
            self.assertEqual(read_numbers(job.stderr, 1), [[1]])

    def test_ctrl_z_stops_the_rank_and_a_kill_leaves_nothing(self):
        script = f"setsid {IDLE} & echo $$ $!; wait"
        with tool.start(*sh(1, script, HERE), preexec_fn=os.setpgrp) as job:
            [pids] = read_numbers(job.stdout, 1)
            job.send_signal(signal.SIGTSTP)
            await_state([job.pid, pids[0]], "T")
            job.send_signal(signal.SIGCONT)
            await_state(pids, "S")
            job.kill()
            await_state(pids, "Z")


if __name__ == "__main__":
    unittest.main()
