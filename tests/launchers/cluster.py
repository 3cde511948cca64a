"""Named hosts in namespaces, and the outside programs that prepare.sh has installed."""

import contextlib
import os
import re
import shlex
import sys
import tempfile
import time
import unittest
from pathlib import Path

from support import hosts, tool

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "covey"
PEERS = CACHE / "peers"
RANK = tool.program("placed_rank")

# Two ranks on each of two hosts, as placed_rank reports them; and some on one.
ON_TWO_HOSTS = ["0 of 4 by shm", "1 of 4 by tcp", "2 of 4 by shm", "3 of 4 by tcp"]


def on_one_host(size):
    return [f"{rank} of {size} by shm" for rank in range(size)]


class Cluster(unittest.TestCase):
    """The hosts node1 to node3, which know each other's names."""

    @classmethod
    def setUpClass(cls):
        cls.stack = contextlib.ExitStack()
        cls.addClassCleanup(cls.stack.close)
        cls.folder = Path(cls.stack.enter_context(tempfile.TemporaryDirectory()))
        cls.hosts = dict(enumerate(cls.stack.enter_context(hosts.network(3)), 1))
        names = "".join(f"{host.address} node{number}\n" for number, host in cls.hosts.items())
        cls.write("hosts", "127.0.0.1 localhost\n" + names)

    @classmethod
    def write(cls, name, text):
        (cls.folder / name).write_text(text)
        return cls.folder / name

    @classmethod
    def on(cls, number, *files):
        """What runs a command on that host, with its own copies of these files of /etc."""
        mounts = (f"mount --bind {shlex.quote(str(cls.folder / f))} /etc/{f}" for f in files)
        script = " && ".join([f"hostname node{number}", *mounts, 'mount --bind "$0" /etc/hosts'])
        enter = "unshare", "-mu", "sh", "-c", script + ' && exec "$@"', cls.folder / "hosts"
        return (*cls.hosts[number].prefix, *enter)

    @classmethod
    def serve(cls, number, port, *command, files=(), env=None):
        """Starts a daemon, and waits for its port. It and all that it starts end with the class."""
        contained = *cls.on(number, *files), "unshare", "-pf", "--kill-child", "--mount-proc"
        reaped = "sh", "-c", '"$@" & wait', "sh"  # Slurm waits for a step's orphans to be gone
        log = cls.stack.enter_context((cls.folder / f"daemon{number}.log").open("w+"))
        starting = tool.start(*contained, *reaped, *command, env=env, stdout=log, stderr=log)
        daemon = cls.stack.enter_context(starting)
        deadline = time.monotonic() + tool.DEADLINE
        while not tool.run(*cls.hosts[number].prefix, "ss", "-Hltn", f"sport = {port}").stdout:
            if daemon.poll() is not None or time.monotonic() > deadline:
                raise AssertionError(f"{command} did not start: {Path(log.name).read_text()}")
            time.sleep(0.02)

    @classmethod
    def start_sshd(cls):
        """On node2 and node3, for a user of the test's own. Returns a program that logs in."""
        for name in "host_key", "user_key":
            keygen = PEERS / "openssh/bin/ssh-keygen"
            tool.run(keygen, "-qN", "", "-t", "ed25519", "-f", cls.folder / name).check_returncode()
        cls.write("passwd", f"guest:*:1000:1000::{cls.folder}:/bin/bash\n")
        cls.write(".bashrc", "echo Welcome\n")
        server = cls.write(
            "sshd_config",
            f"HostKey {cls.folder}/host_key\nAuthorizedKeysFile {cls.folder}/user_key.pub\n"
            "Port 2222\nStrictModes no\nPidFile none\nLogLevel ERROR\n",
        )
        client = cls.write(
            "ssh_config",
            f"User guest\nIdentityFile {cls.folder}/user_key\nIdentityAgent none\n"
            f"UserKnownHostsFile {cls.folder}/known\nStrictHostKeyChecking accept-new\n"
            "Port 2222\nLogLevel ERROR\nHost alias\nHostName node2\n",
        )
        as_guest = "unshare", "-U", "--map-user=1000", "--map-group=1000"
        sshd = PEERS / "openssh/bin/sshd", "-Def", server
        for number in 2, 3:
            cls.serve(number, 2222, *as_guest, *sshd, files=["passwd"])
        ssh = shlex.join(map(str, [PEERS / "openssh/bin/ssh", "-F", client]))
        program = cls.write("ssh", f'#!/bin/sh\nexec {ssh} "$@"\n')
        program.chmod(0o700)
        return program

    def assert_reports(self, result, expected):
        lines = re.findall(r"\d+ of \d+.*", result.stdout)
        self.assertEqual((result.returncode, sorted(lines)), (0, sorted(expected)), result.stderr)

    def together(self, *commands, **options):
        with contextlib.ExitStack() as stack:
            started = [stack.enter_context(tool.start(*each, **options)) for each in commands]
            return [tool.finish(each) for each in started]


def main(*programs):
    """Takes the place of unittest.main, in a file that needs these."""
    for program in programs:
        if not program.exists():
            print(f"there is no {program}; ./dev test launchers installs it")
            sys.exit(1 if os.environ.get("CI") else 77)
    hosts.main()
