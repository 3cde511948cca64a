"""covey status, against real processes that are stuck, frozen, lost or oddly named."""

import contextlib
import json
import re
import select
import socket
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

from support import disguises, members, tool
from support.members import ElasticJob
from support.ranks import BRIEF, SMALL, Job, all_do, has_quic

# All ranks answer in these tests, or are known to be gone, so nothing waits this long.
PATIENT = f"--timeout={tool.DEADLINE - 5}"


def ask(*words, env=None):
    done = tool.covey("status", PATIENT, *words, env=env)
    if done.returncode != 0 or done.stderr:
        raise AssertionError(f"exit status {done.returncode}: {done.stderr}")
    return done.stdout


def look(*words, env=None):
    return json.loads(ask("--json", *words, env=env))


def column(job, name):
    return [rank.get(name) for rank in job["ranks"]]


def look_until(address, **columns):
    """The job, once it has come to the state in which it will stay. A rank that has only just died
    is still awaited, so each look is brief."""
    deadline = time.monotonic() + tool.DEADLINE
    while True:
        job = look(f"--timeout={BRIEF}", address)
        if all(column(job, name) == values for name, values in columns.items()):
            return job
        if time.monotonic() > deadline:
            raise AssertionError(f"never {columns}: {job}")


def samples(text):
    """Parses Prometheus's text format strictly, into {(name, labels): value}."""
    label = r'(\w+)="((?:[^"\\\n]|\\["\\n])*)"'
    typed, found = set(), {}
    for line in text.splitlines():
        if comment := re.fullmatch(r"# (HELP|TYPE) (\w+) .+", line):
            typed.add(comment[2])
            continue
        sample = re.fullmatch(rf"(\w+)\{{((?:{label},?)+)\}} (?P<value>[\d.]+)", line)
        if not sample or sample[1] not in typed:
            raise AssertionError(f"not a sample: {line!r}")
        labels = {name: re.sub(r"\\(.)", r"\1", v) for name, v in re.findall(label, sample[2])}
        key = sample[1], frozenset(labels.items())
        if key in found:
            raise AssertionError(f"twice: {line!r}")
        found[key] = float(sample["value"])
    return found


def sample(found, name, **labels):
    (value,) = [v for (n, own), v in found.items() if n == name and own >= set(labels.items())]
    return value


class Stuck(unittest.TestCase):
    def test_the_end_of_a_chain_of_waits_is_named_and_the_job_goes_on(self):
        with Job(4, job="stuck") as job:
            ranks = job.form()
            all_do(ranks, f"allreduce {SMALL} 2")
            for rank in ranks[0], ranks[3]:
                rank.tell(f"allreduce {SMALL}")
            ranks[1].tell("recv 2 5 3", f"allreduce {SMALL}")

            found = look_until(job.seed, waits_for=[1, 2, None, 1])
            self.assertEqual(found["job"], "stuck")
            self.assertEqual(column(found, "held_up_by"), [2, 2, None, 2])
            self.assertEqual(column(found, "state"), ["waiting", "waiting", "running", "waiting"])
            self.assertEqual(column(found, "sequence"), [3, 2, 2, 3])
            self.assertEqual(column(found, "in_collective"), [True, False, False, True])
            self.assertEqual(column(found, "pid"), [rank.process.pid for rank in ranks])
            self.assertEqual(set(column(found, "host")), {socket.gethostname()})
            self.assertEqual(found["ranks"][1]["call"], "recv from rank 2 (tag 5, 12 bytes)")
            self.assertEqual(found["ranks"][0]["counters"]["collective_bytes"], 2 * 4 * SMALL)
            self.assertEqual(found["ranks"][0]["links"]["shm"]["peers"], 3)

            table = ask(f"127.0.0.1:{found['ranks'][2]['port']}")
            self.assertRegex(table, rf"{ranks[2].name} holds up ranks 0-1, 3: it is running, after")
            self.assertRegex(table, r"(?m)^ +0 .* shm:3 .* in allreduce #3 \(61 \w+, sum\), for")
            self.assertNotIn("\033", table)
            metrics = samples(ask("--prometheus", job.seed))
            self.assertGreater(sample(metrics, "covey_held_up_seconds", member="0", by_rank="2"), 0)
            self.assertEqual(sample(metrics, "covey_collectives_total", member="3"), 2)

            ranks[2].tell("send 1 5 3", f"allreduce {SMALL}")
            for rank in *ranks, ranks[1], ranks[2]:
                rank.succeeds()
            self.assertEqual([line for rank in ranks for line in rank.log if line[0] != "="], [])

    def test_a_circle_of_waits_is_a_deadlock(self):
        with Job(3, links="tcp") as job:
            ranks = job.form()
            for rank, peer in zip(ranks, (2, 2, 1)):
                rank.tell(f"recv {peer} 1 1")
            found = look_until(job.seed, waits_for=[2, 2, 1])
            self.assertEqual(column(found, "deadlocked"), [False, True, True])
            self.assertEqual(column(found, "held_up_by"), [1, 1, 1])
            self.assertIn("a circle of waits joins ranks 1-2, and holds up rank 0", ask(job.seed))
            for rank in ranks:
                rank.kill()
            for rank in ranks:
                rank.reader.join()
                rank.results.clear()

    def test_a_frozen_rank_is_marked_and_the_ring_is_asked_the_other_way_round(self):
        with Job(6, links="tcp", topology="ring") as job:
            ranks = job.form()
            all_do(ranks, "barrier")
            before = look(job.seed)
            self.assertEqual(column(before, "state"), ["running"] * 6)
            ranks[0].tell("recv 1 1 1")
            look_until(job.seed, waits_for=[1, *[None] * 5])
            ranks[1].freeze()

            frozen = f"127.0.0.1:{before['ranks'][1]['port']}"
            done = tool.covey("status", "--timeout=50ms", frozen)
            self.assertEqual((done.returncode, done.stdout), (1, ""))
            self.assertRegex(done.stderr, "cannot inspect .* no answer; if that member is frozen")
            table = ask(f"--timeout={BRIEF}", f"{frozen},{job.seed}")
            states = re.findall(r"(?m)^ +\d +\S+ +\d+ +\d+ +(\w+)", table)
            self.assertEqual(states, ["waiting", "silent", *["running"] * 4])
            self.assertRegex(table, rf"{ranks[1].name} holds up rank 0: it is silent\n")
            self.assertIn("rank 1 did not answer", table)

            ranks[1].thaw()
            ranks[1].do("send 0 1 1")
            ranks[0].succeeds()
            all_do(ranks, "barrier")


class Reach(unittest.TestCase):
    def test_a_survey_opens_no_connection(self):
        with Job(8, links="tcp", topology="hypercube") as job:
            job.form()
            first, second = look(job.seed), look(job.seed)
            self.assertEqual(column(first, "state"), ["running"] * 8)
            for found in first, second:
                peers = [links["tcp"]["peers"] for links in column(found, "links")]
                self.assertLessEqual(max(peers), 3)

    def test_a_loss_shows_until_a_recovery_and_a_joiner_can_be_asked(self):
        with ElasticJob(4) as job:
            ranks = job.form()
            ranks.pop(0).kill()
            ranks[0].logs("has exited")
            found = look_until(ranks[0].address, state=["lost", *["running"] * 3])
            self.assertRegex(found["ranks"][0]["problem"], "rank 0 .* has exited")
            members.recover(ranks)
            ranks = job.admit(ranks, ranks[0])
            members.work(ranks)

            found = look(ranks[3].address)
            self.assertEqual((found["asked"], column(found, "member")), (4, [1, 2, 3, 4]))
            self.assertEqual(column(found, "rank"), [0, 1, 2, 3])
            self.assertEqual(column(found, "state"), ["running"] * 4)
            self.assertEqual(column(found, "problem"), [None] * 4)

    def test_quic_and_certificates_will_do(self):
        with tempfile.TemporaryDirectory() as folder:
            for words in ("ca new", "ca issue here"):
                tool.covey(*words.split(), cwd=folder).check_returncode()
            certificate = Path(folder, "here.pem")
            with Job(2, links="quic" if has_quic() else "tcp", cert_file=certificate) as job:
                job.form()
                env = {"COVEY_CERT_FILE": certificate}
                address = f"127.0.0.1:{look(job.seed, env=env)['ranks'][1]['port']}"
                self.assertEqual(column(look(address, env=env), "state"), ["running"] * 2)

    def test_a_rank_of_covey_run_gives_the_address_and_key(self):
        launch = tool.COVEY, "run", "-n", 2, "--no-tag", "sh", "-c"
        script = f'if [ "$COVEY_RANK" = 0 ]; then echo $$; fi; exec {tool.program("scripted_rank")}'
        with tool.start(*launch, script, stdin=subprocess.PIPE) as launcher:
            lines = iter(launcher.stdout.readline, "")
            pid = next(line for line in lines if line[0] != "=")
            next(line for line in lines if "rank 0 of 2" in line)
            self.assertEqual(look("--pid", pid.strip())["ranks"][0]["pid"], int(pid))
            self.assertEqual(tool.finish(launcher).returncode, 0)

    def test_the_files_of_a_rank_are_found_from_its_directory(self):
        with tempfile.TemporaryDirectory() as folder:
            for words in ("ca new", "ca issue here"):
                tool.covey(*words.split(), cwd=folder).check_returncode()
            Path(folder, "key").touch(0o600)
            Path(folder, "key").write_text("the key of a job that is elsewhere")
            certified = dict.fromkeys(("cert_file", "cert_key_file", "ca_file"), "here.pem")
            for files in {"key_file": "key"}, certified:
                with Job(2, **files) as job:
                    ranks = job.form(prefix=("env", "-C", folder))
                    found = look("--pid", ranks[1].process.pid)
                    self.assertEqual(column(found, "state"), ["running"] * 2)

    def test_a_ninth_inspector_is_refused_and_eight_are_answered(self):
        """A frozen rank keeps those that were admitted waiting."""
        with Job(2, links="tcp") as job, contextlib.ExitStack() as cleanup:
            ranks = job.form()
            all_do(ranks, "barrier")
            ranks[1].freeze()
            command = tool.COVEY, "status", PATIENT, "--json", job.seed
            askers = [cleanup.enter_context(tool.start(*command)) for _ in range(9)]
            spoke, _, _ = select.select([asker.stderr for asker in askers], [], [], tool.DEADLINE)
            ranks[1].thaw()
            self.assertEqual(len(spoke), 1)
            *answered, refused = sorted(map(tool.finish, askers), key=lambda done: done.returncode)
            self.assertIn("it is answering 8 others, which is the limit", refused.stderr)
            for done in answered:
                self.assertEqual(column(json.loads(done.stdout), "state"), ["running"] * 2)

    def test_a_watch_follows_the_job_to_its_end(self):
        with Job(2) as job:
            ranks = job.form()
            words = "status", PATIENT, "--watch", "--interval=20ms", job.seed
            with tool.start(tool.COVEY, *words) as watcher:
                lines = iter(watcher.stdout.readline, "")
                next(line for line in lines if "before its first collective" in line)
                all_do(ranks, "barrier")
                next(line for line in lines if "after barrier #1" in line)
                for rank in ranks:
                    rank.process.stdin.close()
                done = tool.finish(watcher)
            self.assertEqual(done.returncode, 1)
            self.assertIn("cannot inspect", done.stderr)


class BadInput(unittest.TestCase):
    def fails(self, status, pattern, *words, env=None):
        done = tool.covey("status", PATIENT, *words, env=env)
        self.assertEqual((done.returncode, done.stdout), (status, ""), done.stderr)
        self.assertRegex(done.stderr, pattern)

    def test_another_key_learns_nothing(self):
        with Job(2) as job:
            ranks = job.form()
            env = {"COVEY_KEY": "not the key of that job"}
            self.fails(1, r"key differs .*\(read from COVEY_KEY\)", job.seed, env=env)
            all_do(ranks, "barrier")

    def test_what_is_no_running_job_says_so(self):
        with Job(3) as job:
            self.fails(1, "cannot inspect 127.0.0.1:.*refused", job.seed)
            ranks = [job.start(0), job.seat(1)]
            self.fails(1, "still waiting in covey_init", job.seed)
            job.form(*ranks)
        self.fails(2, "no address given")
        self.fails(2, "cannot inspect node-a: expected", "node-a")
        self.fails(2, "did you mean '--watch'", "--wach")

    def test_odd_names_stay_text(self):
        prefix = disguises.host_name(disguises.ODD_HOST)
        with Job(3, job=disguises.ODD_JOB) as job:
            ranks = job.form(job.start(2, prefix))
            ranks[2].kill()
            ranks[0].logs("has exited")
            found = look_until(job.seed, state=["running", "running", "lost"])
            self.assertEqual(found["job"], disguises.ODD_JOB)
            self.assertEqual(found["ranks"][2]["host"], disguises.ODD_HOST_SHOWN)
            self.assertIn(disguises.ODD_HOST_SHOWN, found["ranks"][2]["problem"])
            names = {"job_name": disguises.ODD_JOB, "host": disguises.ODD_HOST_SHOWN}
            metrics = samples(ask("--prometheus", job.seed))
            self.assertEqual(sample(metrics, "covey_rank_info", **names), 1)
            self.assertEqual(sample(metrics, "covey_rank_up", member="2"), 0)
            table = ask(job.seed)
            self.assertIn(f"   2  {disguises.ODD_HOST_SHOWN} ", table)
            self.assertTrue(table.replace("\n", "").isprintable())


if __name__ == "__main__":
    unittest.main()
