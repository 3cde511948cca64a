"""covey run, with ranks written in sh and Python."""

import contextlib
import fcntl
import os
import pty
import re
import resource
import select
import signal
import socket
import subprocess
import sys
import tempfile
import termios
import time
import unittest
from pathlib import Path

from support import tool

PRELUDE = "import os, signal, socket, sys, time\nrank = int(os.environ['COVEY_RANK'])\n"
IDLE = f"sleep {4 * tool.DEADLINE}"


def sh(ranks, script, *flags):
    return [tool.COVEY, "run", "-n", ranks, *flags, "--", "sh", "-c", script]


def python(ranks, script, *flags):
    return [tool.COVEY, "run", "-n", ranks, *flags, sys.executable, "-S", "-c", PRELUDE + script]


def read_line(fd):
    """Reads no further than the line's end, so that later calls miss nothing."""
    line = b""
    while not line.endswith(b"\n"):
        byte = os.read(fd, 1) if select.select([fd], [], [], tool.DEADLINE)[0] else b""
        if not byte:
            raise AssertionError(f"no whole line came, only {line!r}")
        line += byte
    return line.decode().strip()


def read_numbers(stream, ranks):
    """The numbers on one line from each rank, in rank order."""
    lines = [re.findall(r"\d+", read_line(stream.fileno())) for _ in range(ranks)]
    return [numbers[1:] for numbers in sorted([int(word) for word in line] for line in lines)]


def state(pid):
    """The letter that ps shows; a process that is gone counts as a zombie."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
    except (FileNotFoundError, ProcessLookupError):
        return "Z"


def await_state(pids, letters):
    deadline = time.monotonic() + tool.DEADLINE
    while late := [pid for pid in pids if state(pid) not in letters]:
        if time.monotonic() > deadline:
            raise AssertionError(f"processes {late} did not reach the state {letters}")
        time.sleep(0.005)


def descriptor_limit(soft, hard):
    return lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


@contextlib.contextmanager
def on_terminal(command):
    """Starts `command` in the foreground of a new terminal; yields it and the keyboard's end."""
    master, slave = pty.openpty()
    modes = termios.tcgetattr(slave)
    modes[3] &= ~termios.ECHO
    termios.tcsetattr(slave, termios.TCSANOW, modes)
    try:
        with tool.start(
            *command,
            stdin=slave,
            stdout=slave,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        ) as process:
            yield process, master
    finally:
        os.close(master)
        os.close(slave)


class Environment(unittest.TestCase):
    def settings(self, **variables):
        result = tool.run(*sh(3, "env | grep ^COVEY_"), env=variables)
        ranks = [{}, {}, {}]
        for rank, name, value in re.findall(r"^\[(\d)\] COVEY_(\w+)=(.*)$", result.stdout, re.M):
            ranks[int(rank)][name] = value
        self.assertEqual([rank.pop("RANK") for rank in ranks], ["0", "1", "2"])
        self.assertEqual(ranks, [ranks[0]] * 3)
        return ranks[0]

    def test_each_job_has_a_name_and_a_key_of_its_own(self):
        first = self.settings(COVEY_SIZE=9, COVEY_RANK=8, COVEY_PORT=7, COVEY_SEED="a:1")
        second = self.settings(HOME="/nonexistent", XDG_CONFIG_HOME=None)
        self.assertEqual(set(first), {"SEED", "SIZE", "JOB", "KEY"})
        self.assertEqual(first["SIZE"], "3")
        self.assertRegex(first["SEED"], r"^127\.0\.0\.1:\d+$")
        self.assertNotEqual(first["JOB"], second["JOB"])
        self.assertNotEqual(first["KEY"], second["KEY"])

    def test_the_users_name_and_key_are_kept(self):
        given = self.settings(COVEY_JOB="mine", COVEY_KEY="k" * 20)
        self.assertEqual((given["JOB"], given["KEY"]), ("mine", "k" * 20))
        self.assertNotIn("KEY", self.settings(COVEY_KEY_FILE="some-file"))

    def test_the_port_is_free_for_rank_0_and_reserved_against_launchers(self):
        with tool.start(*sh(1, f"echo ${{COVEY_SEED#*:}}; {IDLE}")) as job:
            [[port]] = read_numbers(job.stdout, 1)
            for kind in socket.SOCK_STREAM, socket.SOCK_DGRAM:
                with socket.socket(type=kind) as rank_0:
                    rank_0.bind(("127.0.0.1", port))
            with socket.socket() as launcher, self.assertRaises(OSError):
                launcher.bind(("127.0.0.1", port + 1))
        ephemeral = Path("/proc/sys/net/ipv4/ip_local_port_range").read_text()
        first, last = map(int, ephemeral.split())
        if first > 11000 or last < 64000:
            self.assertFalse(first <= port <= last)

    def test_256_ranks_fit_in_1024_descriptors(self):
        result = tool.run(*sh(256, "echo a; echo b >&2"), preexec_fn=descriptor_limit(1024, 1024))
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertCountEqual(result.stdout.splitlines(), [f"[{r}] a" for r in range(256)])
        self.assertCountEqual(result.stderr.splitlines(), [f"[{r}] b" for r in range(256)])

    def test_the_limit_on_descriptors_is_raised_for_the_launcher_alone(self):
        result = tool.run(*sh(40, "ulimit -n", "--no-tag"), preexec_fn=descriptor_limit(64, 256))
        self.assertEqual(result.stdout, "64\n" * 40)
        result = tool.run(*sh(40, "echo started"), preexec_fn=descriptor_limit(64, 64))
        self.assertEqual((result.returncode, result.stdout), (1, ""))
        self.assertIn("ulimit -n", result.stderr)

    def test_bad_command_lines(self):
        for arguments, text in [
            (["true"], "-n N"),
            (["-n", "2"], "no program"),
            (["-n"], "--ranks needs a value"),
            (["-n0", "true"], "from 1 to"),
            (["--ranks=2x", "true"], "not '2x'"),
            (["-n", "2", "--grace", "-1", "true"], "--grace takes a duration"),
            (["-n", "2", "--notag", "true"], "did you mean '--no-tag'"),
        ]:
            with self.subTest(arguments):
                result = tool.covey("run", *arguments)
                self.assertEqual(result.returncode, 2)
                self.assertIn(text, result.stderr)

    def test_flags_after_the_program_are_its_own(self):
        result = tool.covey("run", "-n", 1, "printf", "%s|", "-n", "--help", "--", "a b")
        self.assertEqual(result.stdout, "[0] -n|--help|--|a b|\n")


class Output(unittest.TestCase):
    def test_lines_stay_whole_however_they_are_written(self):
        script = """
for length in [0, 1, 5000, 200000] * 5:
    for part in b"x" * length, b"y" * length, b"\\n":
        for fd in 1, 2:
            os.write(fd, part.replace(b"y", b"%d%d" % (rank, fd)))
"""

        def lines(*fds):
            return sorted(
                f"[{rank}] " + "x" * length + f"{rank}{fd}" * length
                for rank in range(3)
                for fd in fds
                for length in [0, 1, 5000, 200000] * 5
            )

        apart = tool.run(*python(3, script))
        self.assertTrue(sorted(apart.stdout.splitlines()) == lines(1))
        self.assertTrue(sorted(apart.stderr.splitlines()) == lines(2))
        merged = tool.run(*python(3, script), stderr=subprocess.STDOUT)
        self.assertTrue(sorted(merged.stdout.splitlines()) == lines(1, 2))

    def test_a_last_line_needs_no_newline(self):
        self.assertEqual(tool.run(*sh(1, r"printf 'a\nb'")).stdout, "[0] a\n[0] b\n")
        self.assertEqual(tool.run(*sh(2, "printf a", "--no-tag")).stdout, "a\na")

    def test_one_untagged_rank_passes_through_unchanged(self):
        data = bytes(range(256)) + b"z" * (3 << 20)
        result = tool.run(*sh(1, "cat", "--no-tag"), input=data, text=False)
        self.assertTrue(result.stdout == data)

    def test_an_endless_line_is_not_held_back(self):
        with tool.start(*sh(1, f"head -c 2000000 /dev/zero; {IDLE}")) as job:
            self.assertTrue(select.select([job.stdout], [], [], tool.DEADLINE)[0])
            self.assertEqual(job.stdout.read(6), "[0] \0\0")

    def test_python_is_heard_while_it_runs(self):
        command = python(1, "print('early'); signal.pause()")
        with tool.start(*command, env={"PYTHONUNBUFFERED": None}) as job:
            self.assertEqual(read_line(job.stdout.fileno()), "[0] early")

    def test_stdin_goes_to_rank_0(self):
        script = '[ $COVEY_RANK = 0 ] && sleep 0.1; echo "<$(cat)>"'
        result = tool.run(*sh(3, script), input="text")
        self.assertCountEqual(result.stdout.splitlines(), ["[0] <text>", "[1] <>", "[2] <>"])

    def test_rank_0_reads_a_terminal_and_writes_to_one(self):
        with on_terminal(sh(1, 'read line; [ -t 1 ] && echo "got $line"')) as (job, keyboard):
            os.write(keyboard, b"typed\n")
            self.assertEqual(read_line(keyboard), "[0] got typed")
            self.assertEqual(tool.finish(job).returncode, 0)

    def test_a_reader_that_leaves_ends_the_job(self):
        with tool.start(*sh(2, "exec yes")) as job:
            read_line(job.stdout.fileno())
            job.stdout.close()
            self.assertEqual(job.wait(tool.DEADLINE), 128 + signal.SIGPIPE)

    def test_streams_may_be_closed_from_the_start(self):
        result = tool.run("sh", "-c", '"$@" <&- >&-', "sh", *sh(2, "cat; echo a; echo b >&2"))
        self.assertEqual(result.returncode, 0)
        self.assertCountEqual(result.stderr.splitlines(), ["[0] b", "[1] b"])

    def test_lost_output_is_a_failure(self):
        with open(__file__) as read_only:
            result = tool.run(*sh(1, "echo a"), stdout=read_only)
        self.assertEqual(result.returncode, 1)
        self.assertIn("output was lost", result.stderr)

    def test_a_slow_reader_loses_nothing(self):
        with tool.start(*sh(2, "echo $$ >&2; seq 7000")) as job:
            await_state([pid for [pid] in read_numbers(job.stderr, 2)], "Z")
            result = tool.finish(job)
        self.assertEqual((result.returncode, result.stdout.count("\n")), (0, 14000))


class Failures(unittest.TestCase):
    def assert_blames(self, result, status, rank, cause):
        self.assertEqual(result.returncode, status, result.stderr)
        self.assertRegex(
            result.stderr.splitlines()[-1], rf"^covey run: rank {rank} \(pid \d+\) {cause}"
        )

    def test_an_exit_status(self):
        result = tool.run(*sh(3, f"[ $COVEY_RANK = 1 ] && exit 7; {IDLE}", "--grace=0"))
        self.assert_blames(result, 7, 1, "exited with status 7")

    def test_a_signal(self):
        result = tool.run(*sh(3, "[ $COVEY_RANK != 2 ] || kill -USR1 $$"))
        self.assert_blames(result, 128 + signal.SIGUSR1, 2, "was killed by signal")

    def test_a_program_that_cannot_be_started(self):
        for program, status in ("no-such-program-here", 127), (tool.ROOT / "LICENSE", 126):
            result = tool.covey("run", "-n", 4, program)
            self.assertEqual(result.returncode, status)
            self.assertRegex(
                result.stderr, rf"\Acovey run: cannot run '.*{Path(program).name}': .*\n\Z"
            )

    def test_a_closed_folder_in_the_path_does_not_change_the_cause(self):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "closed").mkdir(mode=0)
            Path(folder, "text").touch()
            for program, status in ("absent", 127), ("text", 126):
                result = tool.covey(
                    "run", "-n1", program, env={"PATH": f"{folder}/closed:{folder}"}
                )
                self.assertEqual(result.returncode, status)

    @contextlib.contextmanager
    def chain(self):
        """Rank 3 exits with 7 on SIGUSR1, and the others with 1 as soon as its socket closes."""
        script = """
link = socket.socket(socket.AF_UNIX)
if rank == 3:
    signal.signal(signal.SIGUSR1, lambda *_: os._exit(7))
    link.bind("socket")
    link.listen()
    peers = [link.accept() for _ in range(3)]
while rank != 3 and link.connect_ex("socket"):
    time.sleep(0.005)
print(os.getpid(), os.getppid())
while rank == 3:
    time.sleep(0.01)
link.recv(1)
print("lost rank 3", file=sys.stderr)
os._exit(1)
"""
        command = python(4, script, f"--grace={tool.DEADLINE}")
        with tempfile.TemporaryDirectory() as folder, tool.start(*command, cwd=folder) as job:
            numbers = read_numbers(job.stdout, 4)
            yield job, [pid for pid, _ in numbers], numbers[0][1]

    def test_the_cause_is_blamed_and_its_victims_are_heard(self):
        for number, status, cause in (signal.SIGKILL, 137, "was killed"), (signal.SIGUSR1, 7, "ex"):
            with self.chain() as (job, pids, _):
                os.kill(pids[3], number)
                result = tool.finish(job)
            self.assert_blames(result, status, 3, cause)
            self.assertEqual(result.stderr.count("lost rank 3"), 3)

    def test_the_cause_is_blamed_even_if_all_have_ended_before_any_is_seen(self):
        with self.chain() as (job, pids, keeper):
            os.kill(keeper, signal.SIGSTOP)
            try:
                await_state([keeper], "T")
                os.kill(pids[3], signal.SIGUSR1)
                await_state(pids, "Z")
            finally:
                os.kill(keeper, signal.SIGCONT)
            self.assert_blames(tool.finish(job), 7, 3, "exited")

    def test_the_others_get_sigterm_and_then_sigkill(self):
        script = f"""
trap 'echo $COVEY_RANK' TERM; echo $$
while :; do {IDLE} & wait; done"""
        with tool.start(*sh(2, script, "--grace=0", "--kill-after=2")) as job:
            [[first], [second]] = read_numbers(job.stdout, 2)
            os.kill(second, signal.SIGSTOP)
            os.kill(first, signal.SIGUSR2)
            result = tool.finish(job)
        self.assert_blames(result, 128 + signal.SIGUSR2, 0, "was killed")
        self.assertEqual((result.stdout, state(second)), ("[1] 1\n", "Z"))


class Signals(unittest.TestCase):
    # Reports each signal, until SIGWINCH, which is taken after any others that are pending.
    COUNTER = """
numbers = {signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2,
           signal.SIGTERM, signal.SIGWINCH}
signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
print(os.getpid())
while (number := signal.sigwait(numbers)) != signal.SIGWINCH:
    print(int(number))
"""
    PATIENT = f"--kill-after={tool.DEADLINE}"

    def test_each_is_forwarded_once(self):
        command = python(2, self.COUNTER, self.PATIENT)
        with tool.start(
            *command,
            start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
        ) as job:
            pids = read_numbers(job.stdout, 2)
            for name in "USR1", "USR1", "HUP", "INT", "QUIT", "TERM", "USR2":
                number = signal.Signals["SIG" + name]
                os.killpg(job.pid, number)
                self.assertEqual(read_numbers(job.stdout, 2), [[number]] * 2)
            for [pid] in pids:
                os.kill(pid, signal.SIGWINCH)
            result = tool.finish(job)
        self.assertEqual((result.returncode, result.stdout), (0, ""))

    def test_ctrl_c_arrives_once(self):
        with on_terminal(python(1, self.COUNTER, self.PATIENT, "--no-tag")) as (job, keyboard):
            read_line(keyboard)
            os.write(keyboard, b"\x03")
            self.assertEqual(int(read_line(keyboard)), signal.SIGINT)
            job.terminate()
            self.assertEqual(int(read_line(keyboard)), signal.SIGTERM)

    def test_nohup_is_respected(self):
        with tool.start("nohup", *python(1, self.COUNTER, self.PATIENT)) as job:
            read_numbers(job.stdout, 1)
            job.send_signal(signal.SIGHUP)
            job.terminate()
            self.assertEqual(read_numbers(job.stdout, 1), [[signal.SIGTERM]])

    def test_ctrl_z_stops_the_ranks_too(self):
        with tool.start(*sh(2, f"echo $$; exec {IDLE}"), preexec_fn=os.setpgrp) as job:
            pids = [job.pid] + [pid for [pid] in read_numbers(job.stdout, 2)]
            job.send_signal(signal.SIGTSTP)
            await_state(pids, "T")
            job.send_signal(signal.SIGCONT)
            await_state(pids, "S")

    def test_ranks_that_ignore_a_signal_to_stop_are_killed(self):
        with tool.start(*sh(1, f"trap '' INT; echo $$; {IDLE}", "--kill-after=100ms")) as job:
            read_numbers(job.stdout, 1)
            job.send_signal(signal.SIGINT)
            result = tool.finish(job)
        self.assertEqual(result.returncode, 128 + signal.SIGKILL)
        self.assertIn("--kill-after", result.stderr)

    def test_a_stalled_reader_does_not_delay_them(self):
        with tool.start(*sh(2, "echo $$ >&2; exec yes")) as job:
            pids = [pid for [pid] in read_numbers(job.stderr, 2)]
            select.select([job.stdout], [], [], tool.DEADLINE)
            await_state(pids, "S")
            job.terminate()
            self.assertEqual(job.wait(tool.DEADLINE), 128 + signal.SIGTERM)
            self.assertEqual([state(pid) for pid in pids], ["Z", "Z"])
            self.assertIn("was killed by signal 15", job.stderr.read())


class Orphans(unittest.TestCase):
    @contextlib.contextmanager
    def family(self, child, then, *flags):
        """Two ranks with a child each; yields the job, those four and the keeper."""
        script = f"trap '' TERM; {child} & echo $PPID $$ $! >&2; {then}"
        with tool.start(*sh(2, script, *flags), start_new_session=True) as job:
            numbers = read_numbers(job.stderr, 2)
            yield job, numbers[0][1:] + numbers[1][1:], numbers[0][0]

    def test_none_after_success(self):
        for child in IDLE, f"setsid {IDLE}":
            with self.family(child, "exit", "--grace=0", "--kill-after=0") as (job, pids, _):
                self.assertEqual(tool.finish(job).returncode, 0)
                self.assertEqual([state(pid) for pid in pids], ["Z"] * 4)

    def test_none_after_the_launchers_group_is_killed(self):
        for child, then in (IDLE, "kill -STOP 0"), (f"setsid {IDLE}", "wait"), (IDLE, "yes"):
            with self.subTest(then), self.family(child, then) as (job, pids, keeper):
                if "STOP" in then:
                    await_state(pids, "T")
                os.killpg(job.pid, signal.SIGKILL)
                await_state([*pids, keeper], "Z")

    def test_none_after_the_keeper_is_killed(self):
        with self.family(IDLE, "wait") as (job, pids, keeper):
            os.kill(keeper, signal.SIGKILL)
            self.assertEqual(tool.finish(job).returncode, 128 + signal.SIGKILL)
            await_state(pids, "Z")


if __name__ == "__main__":
    unittest.main()
