"""covey run on node1, with ranks on node2 and node3 behind a real sshd."""

import contextlib
import json
import os
import secrets
import signal
import subprocess
import time
from pathlib import Path

import cluster
from cluster import ON_TWO_HOSTS, RANK

from support import tool


def processes_with(text):
    """The command lines that hold `text`, on all the hosts."""
    found = {}
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if text.encode() in (line := path.read_bytes()):
                found[int(path.parent.name)] = line
    return found


class Ssh(cluster.Cluster):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.ssh = cls.start_sshd()

    def command(self, *arguments):
        return *self.on(1), tool.COVEY, "run", "--ssh", self.ssh, *arguments

    def launch(self, *arguments, **options):
        return tool.run(*self.command(*arguments), **options)

    def test_an_alias_and_an_address(self):
        result = self.launch("--hosts", "alias,guest@192.0.2.3", "-n4", RANK)
        self.assert_reports(result, ON_TWO_HOSTS)
        self.assertNotIn("Welcome", result.stdout)

    def test_both_kinds_of_host_file(self):
        lines = self.write("lines", "localhost slots=2\nnode3 slots=2\n")
        entries = [{"ssh": f"node{n}", "ips": [f"192.0.2.{n}"]} for n in (2, 2, 3, 3)]
        for file in lines, self.write("hosts.json", json.dumps(entries)):
            self.assert_reports(self.launch("--hostfile", file, RANK), ON_TWO_HOSTS)

    def test_more_ranks_than_sshd_lets_log_in_at_once(self):
        result = self.launch("--hosts=node2:20", "echo", "up")
        self.assertEqual((result.stdout.count("up"), result.stderr), (20, ""))

    def test_arguments_folder_variables_and_input_arrive_unchanged(self):
        words = ["a b", "", "'", '"$HOME"', "`id`; *", "\\", "x\ny", "é"]
        folder = self.folder / "it's $here"
        folder.mkdir()
        (folder / "my covey").symlink_to(tool.COVEY)
        script = 'printf "%s|" "$@" "$(pwd)" "$SENT" "$KEPT" "$COVEY_LOG"; cat'
        result = self.launch(
            *("--hosts=node2", "--no-tag", "--export=SENT", "--remote-covey", folder / "my covey"),
            *("sh", "-c", script, "sh", *words),
            env={"SENT": "$1 '", "KEPT": "x", "COVEY_LOG": "info"},
            cwd=folder,
            input="text",
        )
        self.assertEqual(
            result.stdout.split("|"), [*words, str(folder), "$1 '", "", "info", "text"]
        )

    def test_the_key_is_handed_over_but_on_no_command_line(self):
        key = secrets.token_hex(32)
        command = self.command("--hosts=node2", "sh", "-c", "printenv COVEY_KEY; read -r _")
        keyed = {"COVEY_KEY_FILE": self.write("key", key + "\n")}
        with tool.start(*command, env=keyed, stdin=subprocess.PIPE) as job:
            self.assertEqual(job.stdout.readline(), f"[0] {key}\n")
            self.assertEqual(processes_with(key), {})
            self.assertEqual(tool.finish(job, "\n").returncode, 0)

    def test_the_others_hear_of_a_ranks_death_and_are_stopped(self):
        script = '[ $COVEY_RANK = 1 ] && exec "$0" die; "$0"; exec sleep 999'
        result = self.launch("--hosts=node2,node3", "sh", "-c", script, RANK)
        self.assertEqual(result.returncode, 128 + signal.SIGKILL)
        self.assertRegex(result.stderr, r"(?m)^\[0\] .*rank 1 \(node3")
        self.assertIn("covey run: rank 1 (on node3) was killed by signal 9", result.stderr)

    def kill_the_first_of_two(self, flag, worlds):
        """Half of a job, without its first rank, has no quorum unless the exit was witnessed."""
        done = self.folder / secrets.token_hex(4)
        rank = tool.program("elastic_rank")
        with tool.start(*self.command("--hosts=node2,node3", "--no-tag", flag, rank, done)) as job:
            for _ in range(2):
                self.assertIn(" of 2", job.stdout.readline())
            [first] = (
                pid
                for pid, line in processes_with(f"{rank}\0{done}").items()
                if line.startswith(bytes(rank))
                and b"COVEY_RANK=0" in Path(f"/proc/{pid}/environ").read_bytes()
            )
            os.kill(first, signal.SIGKILL)
            seen = [job.stdout.readline().strip().partition(": ")[2] for _ in worlds]
            done.touch()
            result = tool.finish(job)
        self.assertCountEqual(seen, worlds, result.stderr)
        return result

    def test_a_lone_survivor_is_told_of_the_exit_and_may_go_on(self):
        result = self.kill_the_first_of_two("--grace=1000", ["0 of 1"])
        self.assertEqual(result.returncode, 128 + signal.SIGKILL, result.stderr)

    def test_in_an_elastic_job_it_also_gets_a_joiner(self):
        result = self.kill_the_first_of_two("--elastic=1:2", ["0 of 1", "0 of 2", "1 of 2"])
        self.assertEqual(result.returncode, 0, result.stderr)

    def test_a_signal_is_forwarded_and_the_status_returned(self):
        script = "trap 'echo saved; exit 3' INT; echo up; while :; do sleep 1; done"
        with tool.start(*self.command("--hosts=node2", "sh", "-c", script)) as job:
            job.stdout.readline()
            job.send_signal(signal.SIGINT)
            result = tool.finish(job)
        self.assertEqual((result.returncode, result.stdout), (3, "[0] saved\n"))

    def test_a_host_that_cannot_be_used(self):
        for arguments, text in [
            (["--hosts=node2,node1"], "cannot start covey on node1: ssh must be able to log in"),
            (["--hosts=node2", "--remote-covey=/nonexistent"], "where --remote-covey says"),
        ]:
            result = self.launch("--grace=0", *arguments, "sleep", "99")
            self.assertNotEqual(result.returncode, 0)
            self.assertIn(text, result.stderr)

    @contextlib.contextmanager
    def leaving_nothing(self, *flags):
        """A stubborn rank on node3, with a child in a session of its own."""
        mark = f"999.{secrets.randbelow(10**9)}"
        script = "trap '' TERM HUP; setsid sleep $MARK & echo up; exec sleep $MARK"
        command = self.command("--hosts=node3", "--export=MARK", *flags, "sh", "-c", script)

        def await_count(count):
            deadline = time.monotonic() + tool.DEADLINE
            while len(processes_with(f"sleep\0{mark}")) != count:
                self.assertLess(time.monotonic(), deadline)
                time.sleep(0.02)

        with tool.start(*command, env={"MARK": mark}) as job:
            await_count(2)
            yield job
            await_count(0)

    def test_nothing_is_left_when_the_launcher_is_killed(self):
        with self.leaving_nothing("--host-timeout=999") as job:
            job.kill()

    def test_nothing_is_left_when_ssh_is_killed(self):
        with self.leaving_nothing("--host-timeout=999") as job:
            [ssh] = processes_with(f"{self.folder}/ssh_config")
            os.kill(ssh, signal.SIGKILL)
            self.assertIn("lost the connection to node3", tool.finish(job).stderr)

    def test_nothing_is_left_when_the_network_goes_silent(self):
        self.addCleanup(tool.run, *self.hosts[3].prefix, "nft", "flush", "ruleset")
        with self.leaving_nothing("--host-timeout=2") as job:
            self.hosts[3].firewall("drop")
            self.assertEqual(tool.finish(job).returncode, 255)


if __name__ == "__main__":
    cluster.main(cluster.PEERS / "openssh/bin/sshd")
