"""covey doctor, alone and as the ranks of a job."""

import contextlib
import json
import os
import pty
import tempfile
import unittest
from pathlib import Path

from support import disguises, tool
from support.ranks import Job

CHECKS = ["key", "descriptors", "socket buffers", "instructions", "RDMA", "CUDA"]
DOCTOR = tool.COVEY, "doctor", "--bytes=300K"


def launched(ranks):
    return tool.COVEY, "run", "-n", ranks, "--no-tag", *DOCTOR


class Doctor(unittest.TestCase):
    def diagnose(self, *command, status=0, env=None):
        done = tool.run(*command, "--json", env=env)
        self.assertEqual(done.returncode, status, done.stdout + done.stderr)
        return json.loads(done.stdout)

    def check(self, name, *command, **options):
        (host,) = self.diagnose(*command, **options)["hosts"]
        self.assertEqual([check["check"] for check in host["checks"]], CHECKS)
        return host["checks"][CHECKS.index(name)]

    def test_it_makes_no_key_and_names_a_bad_one(self):
        with tempfile.TemporaryDirectory() as home:
            key = self.check("key", *DOCTOR, env={"XDG_CONFIG_HOME": home})
            self.assertEqual((key["verdict"], os.listdir(home)), ("absent", []))
            path = Path(home, "key")
            path.touch(0o600)
            path.write_text("short")
            key = self.check("key", *DOCTOR, status=1, env={"COVEY_KEY_FILE": path})
            self.assertEqual(key["verdict"], "problem")
            self.assertIn(str(path), key["text"])
            self.assertIn("covey key new", key["cure"])

    def test_a_low_limit_on_descriptors_has_a_cure(self):
        found = self.check("descriptors", "sh", "-c", 'ulimit -Sn 100; exec "$@"', "-", *DOCTOR)
        self.assertEqual(found["verdict"], "warning")
        self.assertIn("ulimit -n", found["cure"])

    def test_a_bad_setting_is_a_problem(self):
        (trouble,) = self.diagnose(*DOCTOR, status=1, env={"COVEY_TIMEOUT": "soon"})["troubles"]
        self.assertIn("COVEY_TIMEOUT", trouble["text"])

    def test_every_pair_is_measured_both_ways(self):
        """Past eight ranks the pairs no longer take turns, which is slow under a sanitizer."""
        for size, link in (3, "tcp"), (4 if tool.SANITIZE else 9, "shm"):
            found = self.diagnose(*launched(size), env={"COVEY_LINKS": link})
            expected = [(a, b, link) for a in range(size) for b in range(size) if a != b]
            self.assertEqual([(p["from"], p["to"], p["link"]) for p in found["pairs"]], expected)
            self.assertTrue(all(p["latency"] > 0 < p["bandwidth"] for p in found["pairs"]))
            self.assertEqual(found["hosts"][0]["ranks"], list(range(size)))

    def run_by_hand(self, *ranks):
        """Each is a prefix and its variables. Gives what rank 0 prints, as text and as JSON."""
        outputs = []
        for flags in (), ("--json",):
            with Job(len(ranks)) as job, contextlib.ExitStack() as running:
                processes = []
                for number, (prefix, variables) in enumerate(ranks):
                    env = {"COVEY_SEED": job.seed, "COVEY_SIZE": len(ranks), "COVEY_RANK": number}
                    started = tool.start(*prefix, *DOCTOR, *flags, env=env | variables)
                    processes.append(running.enter_context(started))
                first, *_ = map(tool.finish, processes)
                outputs.append(first.stdout)
        return outputs[0], json.loads(outputs[1])

    def test_ranks_of_a_host_that_share_no_memory_are_told(self):
        text, found = self.run_by_hand(((), {}), ((), {"COVEY_LINKS": "tcp"}))
        (trouble,) = found["troubles"]
        self.assertEqual(trouble["pairs"], [[0, 1], [1, 0]])
        self.assertRegex(text, r"no shared memory: 0 to 1, 1 to 0\n +cure: +run them as one user")

    def test_an_odd_host_name_stays_text(self):
        text, found = self.run_by_hand(((), {}), (disguises.host_name(disguises.ODD_HOST), {}))
        self.assertEqual(found["hosts"][1]["host"], disguises.ODD_HOST_SHOWN)
        self.assertIn(f"\n{disguises.ODD_HOST_SHOWN}: rank 1\n", text)
        self.assertTrue(text.replace("\n", "").isprintable())

    def test_only_a_terminal_gets_colour_and_progress(self):
        plain = tool.run(*launched(2)).stdout
        self.assertRegex(plain, r"Link\nfrom\\to +0 +1\n +0 +- +shm\n +1 +shm +-\n")
        self.assertNotRegex(plain, "\033|testing pairs")

        master, slave = pty.openpty()
        self.addCleanup(os.close, master)
        with tool.start(*launched(2), stdout=slave, env={"TERM": "xterm", "NO_COLOR": None}):
            os.close(slave)
            shown = b""
            while b" problems, " not in shown:
                shown += os.read(master, 4096)
        self.assertIn(b"testing pairs: 50%", shown)
        self.assertIn(b"\033[32mok", shown)


if __name__ == "__main__":
    unittest.main()
