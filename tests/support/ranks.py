"""Starts processes of tests/programs/scripted_rank.c, and checks what they report.

Every limit of the library defaults to FOREVER here, far beyond the tests' own deadline. So an
error that arrives at all was prompt, and was not a limit running out.
"""

import collections
import concurrent.futures
import contextlib
import functools
import os
import random
import re
import signal
import socket
import subprocess
import threading
from pathlib import Path

from support import tool

FOREVER = "1h"

# Seconds, for a limit that has to run out. No healthy rank may go unscheduled for this long.
BRIEF = 4 if tool.SANITIZE else 2

# Counts of 32-bit elements: primes. A LARGE send waits for its receiver, and takes two segments or
# more. A sanitizer's time goes mostly into the data.
SMALL = 61
LARGE = 70_001 if tool.SANITIZE else 300_007

NOBODY = -2

Result = collections.namedtuple("Result", "status blamed text")

_news = threading.Condition()


class Rank:
    """One process. Commands are answered in order, and the first answer is that of covey_init."""

    def __init__(self, job, number, process):
        self.job = job
        self.number = number
        self.process = process
        self.results = collections.deque()
        self.log = []
        self.ended = False
        self.frozen = False
        self.exit_status = 0
        self.reader = threading.Thread(target=self._read)
        self.reader.start()

    def _read(self):
        for line in self.process.stdout:
            result = re.fullmatch(r"= (\w+) (-?\d+) (.*)\n", line)
            with _news:
                if result:
                    self.results.append(Result(result[1], int(result[2]), result[3]))
                self.log.append(line)
                _news.notify_all()
        with _news:
            self.ended = True
            _news.notify_all()

    @property
    def name(self):
        """A pattern for the way in which errors name this rank."""
        return rf"rank {self.number} \([^,]+, pid {self.process.pid}\)"

    def check(self, condition, complaint):
        if not condition:
            raise AssertionError(f"rank {self.number}: {complaint}\n{self.job.transcript()}")

    def _await(self, condition, what):
        with _news:
            _news.wait_for(lambda: condition() or self.ended, tool.DEADLINE)
            self.check(condition(), f"{'ended' if self.ended else 'hangs'} without {what}")

    def tell(self, *commands):
        with contextlib.suppress(BrokenPipeError):  # The missing answer says more.
            os.write(self.process.stdin.fileno(), "".join(f"{c}\n" for c in commands).encode())

    def result(self):
        self._await(lambda: self.results, "an answer")
        return self.results.popleft()

    def succeeds(self):
        result = self.result()
        self.check(result.status == "COVEY_OK", f"expected success, got {result}")
        return result.text

    def fails(self, status, pattern, blamed=NOBODY):
        result = self.result()
        expected = Result(f"COVEY_ERR_{status}", blamed, pattern)
        matches = result[:2] == expected[:2] and re.search(pattern, result.text)
        self.check(matches, f"expected {expected}, got {result}")

    def do(self, command):
        self.tell(command)
        return self.succeeds()

    def joins(self):
        place = self.succeeds()
        self.check(place == f"rank {self.number} of {self.job.size}", f"became {place}")

    def logs(self, pattern):
        self._await(lambda: any(re.search(pattern, line) for line in self.log), repr(pattern))

    def kill(self):
        self.exit_status = -signal.SIGKILL
        self.process.kill()
        self.process.wait(tool.DEADLINE)

    def freeze(self):
        """Returns when every thread has stopped."""
        self.frozen = True
        self.process.send_signal(signal.SIGSTOP)
        os.waitpid(self.process.pid, os.WUNTRACED)

    def thaw(self):
        self.frozen = False
        self.process.send_signal(signal.SIGCONT)

    def falter(self, signal_number, count):
        """Makes it kill or freeze itself in the middle of an allreduce."""
        self.frozen = signal_number == signal.SIGSTOP
        self.exit_status = 0 if self.frozen else -signal_number
        self.tell(f"falter {int(signal_number)} {count}")

    def memory(self, field="VmRSS"):
        """Resident bytes: now, or with VmHWM at their peak."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(rf"{field}:\s*(\d+) kB", status)[1]) * 1024

    def check_end(self):
        self._await(lambda: self.ended, "exiting")
        status = self.process.wait(tool.DEADLINE)
        self.check(status == self.exit_status, f"exited with {status}")
        self.check(not self.results, f"nobody read {self.results}")
        self.check(not re.search("Sanitizer|runtime error", "".join(self.log)), "a sanitizer spoke")


def first_to_answer(*ranks):
    """The same ranks, with one that has an answer ready in front."""
    with _news:
        answered = _news.wait_for(lambda: any(rank.results for rank in ranks), tool.DEADLINE)
        ranks[0].check(answered, "neither it nor its rivals answered")
        return sorted(ranks, key=lambda rank: not rank.results)


def all_do(ranks, command):
    for rank in ranks:
        rank.tell(command)
    for rank in ranks:
        rank.succeeds()


def pass_around(ranks, count, tag=1):
    """Each rank sends a message to the next."""
    for before, rank in zip([ranks[-1], *ranks], ranks):
        rank.tell(f"start recv {before.number} {tag} {count}")
    for rank in ranks:
        rank.succeeds()
    for rank, after in zip(ranks, [*ranks[1:], ranks[0]]):
        rank.tell(f"send {after.number} {tag} {count}", "wait")
    for rank in ranks * 2:
        rank.succeeds()


def exercise(ranks):
    """Each kind of call on a whole job, small and large."""
    for command in (f"allreduce {SMALL} 3", "barrier", f"allreduce {LARGE}"):
        all_do(ranks, command)
    pass_around(ranks, SMALL)
    pass_around(ranks, LARGE)


def reserve_port(cleanup):
    """As `covey run` does: an even port below the kernel's own, claimed by holding the next."""
    for port in random.sample(range(10000, 32000, 2), 100):
        with contextlib.suppress(OSError), contextlib.ExitStack() as attempt:
            attempt.enter_context(socket.socket()).bind(("", port + 1))
            for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM):
                with socket.socket(socket.AF_INET, kind) as probe:
                    probe.bind(("", port))
            cleanup.push(attempt.pop_all())
            return port
    raise OSError("no free port")


class Job:
    """A `with` block of ranks, at whose end each must close and exit cleanly.

    Keyword arguments, here and for one rank, are settings; None unsets one.
    """

    program = "scripted_rank"

    def __init__(self, size, host="127.0.0.1", env=None, **settings):
        self._cleanup = contextlib.ExitStack()
        self.size = size
        self.port = self.reserve_port()
        self.seed = f"{host}:{self.port}"
        self.env = env or {}
        limits = {"timeout": FOREVER, "dead_after": FOREVER}
        self.settings = {"seed": self.seed, "size": size, **limits, **settings}
        self.processes = []

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        with self._cleanup:
            if failure:
                return
            for rank in self.processes:
                if rank.frozen:
                    rank.kill()
                rank.process.stdin.close()
            for rank in self.processes:
                rank.check_end()

    def reserve_port(self):
        return reserve_port(self._cleanup)

    def start(self, number, prefix=(), gather_in=None, **settings):
        settings = {**self.settings, "rank": number, **settings}
        env = {f"COVEY_{name.upper()}": value for name, value in settings.items()}
        command = [*prefix, tool.program(self.program), *([gather_in] if gather_in else [])]
        pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.STDOUT, "errors": "replace"}
        process = self._cleanup.enter_context(tool.start(*command, env=env | self.env, **pipes))
        rank = Rank(self, number, process)
        self._cleanup.callback(rank.reader.join)
        self._cleanup.callback(process.kill)
        self.processes.append(rank)
        return rank

    def seat(self, number, **settings):
        """Returns a rank that the seed has admitted: the proof is that its twin was refused."""
        twins = [self.start(number, **settings) for _ in range(2)]
        refused, seated = first_to_answer(*twins)
        refused.fails("CONFIG", "claimed twice", number)
        return seated

    def form(self, *present, **settings):
        """Starts the ranks that are not `present`, and returns all in order once they joined."""
        known = {rank.number: rank for rank in present}
        ranks = [known.get(n) or self.start(n, **settings) for n in range(self.size)]
        for rank in ranks:
            rank.joins()
        return ranks

    def transcript(self):
        lines = [f"{self.settings}\n"]
        for rank in self.processes:
            said = [line for line in rank.log if not line.startswith("= COVEY_OK")]
            lines += [f"  {rank.number} (pid {rank.process.pid}) | {line}" for line in said[-100:]]
        return "".join(lines)


@functools.cache
def has_quic():
    with Job(2, links="quic", timeout="1ms") as job:
        return "this build has no QUIC" not in job.start(0).result().text


LINKS = {
    "shm": {"links": "shm"},
    "tcp": {"links": "tcp"},
    "clear tcp": {"links": "tcp", "encrypt": "off"},
    "quic": {"links": "quic"},
}


def on_each_link(test):
    """Calls `test(self, settings)` for each link; all at once, so that they share their waits."""

    @functools.wraps(test)
    def run(self):
        names = [name for name in LINKS if name != "quic" or has_quic()]
        with concurrent.futures.ThreadPoolExecutor(len(names)) as pool:
            outcomes = {name: pool.submit(test, self, LINKS[name]) for name in names}
        for name, outcome in outcomes.items():
            with self.subTest(link=name):
                outcome.result()

    return run
