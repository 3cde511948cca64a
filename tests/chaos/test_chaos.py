"""Kills, freezes or adds a random rank five times a second, while every result is checked.

CHAOS_SECONDS says for how long, and CHAOS_SEED picks the faults. One founder, the elder, is spared,
so that its memory can be watched; joiners often take the positions before it.
"""

import collections
import contextlib
import math
import os
import random
import re
import signal
import statistics
import subprocess
import threading
import time
import unittest
from pathlib import Path

from support import tool
from support.ranks import Job, has_quic

SECONDS = float(os.environ.get("CHAOS_SECONDS", "30"))
SEED = int(os.environ.get("CHAOS_SEED", "1"))
INTERVAL = 0.2
DEAD_AFTER = 0.8
FOUNDERS, MOST = 4, 7
SHUT_OUT = 3
STEPS_PER_LINE = 16


class Process:
    def __init__(self, port, settings):
        self.port = port
        self.member = None
        self.step = 0
        self.thaw_at = None
        self.doubted_until = 0  # the elder's step from which it is in touch again, or evicted
        self.log = collections.deque(maxlen=12)
        self.cleanup = contextlib.ExitStack()
        env = {f"COVEY_{name.upper()}": value for name, value in settings.items()}
        env |= {"COVEY_PORT": port, "COVEY_DEAD_AFTER": DEAD_AFTER, "COVEY_TIMEOUT": "20s"}
        starting = tool.start(tool.program("chaos_rank"), env=env, stderr=subprocess.STDOUT)
        self.popen = self.cleanup.enter_context(starting)
        reader = threading.Thread(target=self._read)
        reader.start()
        self.cleanup.callback(reader.join)
        self.cleanup.callback(self.popen.kill)

    def _read(self):
        for line in self.popen.stdout:
            if line.startswith("step "):
                self.step = int(line.split()[1])
            else:
                self.log.append(line)
            if line.startswith("member "):
                self.member = int(line.split()[1])

    def footprint(self):
        """Private memory in KiB, descriptors and threads."""
        folder = Path(f"/proc/{self.popen.pid}")
        memory = int(re.search(r"RssAnon:\s*(\d+)", (folder / "status").read_text())[1])
        return memory, len(os.listdir(folder / "fd")), len(os.listdir(folder / "task"))


class Havoc:
    def __init__(self, job):
        self.random = random.Random(SEED)
        self.counts = collections.Counter()
        self.ports = [job.port, *(job.reserve_port() for _ in range(MOST))]
        self.links = [None, None, "tcp,quic", "quic"] if has_quic() else [None, "tcp"]
        founding = {"seed": job.seed, "size": FOUNDERS}
        self.processes = [Process(self.ports[n], founding | {"rank": n}) for n in range(FOUNDERS)]
        self.elder = self.processes[-1]

    def close(self):
        for process in self.processes:
            process.cleanup.close()

    def check(self, condition, complaint):
        if not condition:
            logs = "".join(f"{p.member} | {line}" for p in self.processes for line in list(p.log))
            raise AssertionError(f"{complaint}, after {dict(self.counts)}\n{logs}")

    def remove(self, process):
        process.cleanup.close()
        wrong = any(re.search("WRONG|Sanitizer", line) for line in process.log)
        ended_well = process.popen.returncode in (0, SHUT_OUT, -signal.SIGKILL)
        self.check(ended_well and not wrong, f"member {process.member} failed")
        self.processes.remove(process)

    def tend(self):
        for process in list(self.processes):
            if process.thaw_at and process.thaw_at <= time.monotonic():
                process.thaw_at = None
                process.doubted_until = self.elder.step + 2 * STEPS_PER_LINE
                process.popen.send_signal(signal.SIGCONT)
            if process.popen.poll() is not None:
                self.check(process is not self.elder, "the elder ended")
                self.counts["evicted"] += 1
                self.remove(process)

    def add(self):
        port = self.random.choice(sorted({*self.ports} - {p.port for p in self.processes}))
        contacts = [self.random.choice(self.processes), self.elder]
        settings = {
            "join": ",".join(f"127.0.0.1:{contact.port}" for contact in contacts),
            "links": self.random.choice(self.links),
            "rank": self.random.choice([None, 0, 1, 2]),
        }
        self.processes.append(Process(port, settings))

    def strike(self):
        """The exit of a rank that was silent is no witnessed one, so it could cost the quorum."""
        others = [p for p in self.processes if p is not self.elder]
        doubted = [p for p in others if p.doubted_until > self.elder.step]
        others = [p for p in others if p not in doubted]
        running = [p for p in others if p.member is not None]
        fault = self.random.choice(["kill", "kill", "freeze", "add", "add", "add"])
        if (fault == "freeze" and doubted) or (fault == "add" and len(self.processes) >= MOST):
            fault = "kill"
        if len(running) < 3:
            others = [p for p in others if p not in running]
            fault = "add" if len(self.processes) < MOST else "kill"
        self.counts[fault] += 1
        if fault == "add":
            self.add()
        elif fault == "kill":
            self.remove(self.random.choice(others))
        else:
            victim = self.random.choice(others)
            victim.doubted_until = math.inf
            victim.thaw_at = time.monotonic() + DEAD_AFTER * self.random.choice([0.2, 0.4, 1, 2])
            victim.popen.send_signal(signal.SIGSTOP)

    def await_step(self):
        step, deadline = self.elder.step, time.monotonic() + tool.DEADLINE
        while self.elder.step == step:
            self.check(time.monotonic() < deadline, "the job hangs")
            self.tend()
            time.sleep(0.01)

    def run(self):
        """Returns the elder's footprint at each fault."""
        self.await_step()
        began = moved_at = time.monotonic()
        step, footprints = self.elder.step, []
        for number in range(int(SECONDS / INTERVAL)):
            time.sleep(max(0, began + number * INTERVAL - time.monotonic()))
            self.tend()
            self.strike()
            footprints.append(self.elder.footprint())
            if self.elder.step != step:
                step, moved_at = self.elder.step, time.monotonic()
            self.check(time.monotonic() - moved_at < tool.DEADLINE, "the job makes no progress")
        self.await_step()
        self.elder.popen.terminate()
        deadline = time.monotonic() + tool.DEADLINE
        while self.elder.popen.poll() is None:
            self.check(time.monotonic() < deadline, "the job does not end")
            for process in self.processes:
                process.popen.send_signal(signal.SIGCONT)
            time.sleep(0.05)
        self.check(self.elder.popen.returncode == 0, "the elder failed")
        for process in list(self.processes):
            self.remove(process)
        return footprints


class Chaos(unittest.TestCase):
    def test_every_result_is_right_and_memory_stays_flat(self):
        with Job(FOUNDERS) as job, contextlib.closing(Havoc(job)) as havoc:
            footprints = havoc.run()
        quarter = len(footprints) // 4
        early, late = (
            [statistics.median(column) for column in zip(*part)]
            for part in (footprints[quarter : 2 * quarter], footprints[-quarter:])
        )
        print(f"{havoc.elder.step} steps through {dict(havoc.counts)}")
        print(f"KiB, descriptors, threads: {early} in the second quarter, {late} in the last")
        self.assertGreater(min(havoc.counts[fault] for fault in ("kill", "freeze", "add")), 0)
        # Pools fill to their bounds as the job meets more links, sizes and placements.
        if not tool.SANITIZE:
            self.assertLess(late[0], early[0] + 4096)
        self.assertLess(late[1], early[1] + 4 * MOST)
        self.assertEqual(late[2], early[2])


if __name__ == "__main__":
    unittest.main()
