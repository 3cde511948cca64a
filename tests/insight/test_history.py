"""What a rank logs when a call fails, and the traces that the setting `trace` writes."""

import collections
import json
import re
import tempfile
import unittest
from pathlib import Path

from support import disguises, members
from support.members import ElasticJob
from support.ranks import SMALL, Job, all_do


def read_trace(folder):
    """The events of the one file there, by the member that wrote them."""
    (path,) = Path(folder).iterdir()
    events = json.loads(path.read_text().rstrip(",\n") + "]")
    names = {e["pid"]: e["args"]["member"] for e in events if e["name"] == "covey_trace"}
    by_member = collections.defaultdict(list)
    for event in events:
        by_member[names[event["pid"]]].append(event)
    return by_member


def named(events, name):
    return [event for event in events if event["name"] == name]


def end(event):
    return event["ts"] + event["dur"]


class History(unittest.TestCase):
    def test_a_failure_logs_what_led_to_it_once(self):
        with Job(3) as job:
            ranks = job.form(job.start(1, log="debug"))
            all_do(ranks, "barrier 300")
            all_do(ranks, f"allreduce {SMALL} 4")
            ranks[0].tell("send 2 7 1", "send 1 8 1", "start recv 1 9 2")
            for _ in range(3):
                ranks[0].succeeds()
            ranks[2].kill()
            for rank in ranks[:2] * 2:
                rank.tell("barrier")
                rank.fails("PEER_LOST", "has exited", 2)

            (line,) = [line for line in ranks[0].log if "before barrier" in line]
            expected = (
                r"warning: before barrier #305 failed, latest first: "
                r"send to rank 2 \(tag 7, 4 bytes\); allreduce #304 \(61 \w+, sum\) and 3 more "
                r"like it; barrier #300 and 248 more like it\. "
                r"Pending: recv from rank 1 \(tag 9, 8 bytes\)$"
            )
            self.assertRegex(line, expected)
            kept = re.findall(r"history: \w+ #(\d+)", "".join(ranks[1].log))
            self.assertEqual(kept, [str(number) for number in range(50, 306)])
            ranks[1].do("send 0 9 2")
            ranks[0].do("wait")


class Traces(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name, "traces")

    def assert_barriers_overlap(self, trace, count):
        """No rank leaves a barrier before the last has entered it. An offset between clocks is
        known to half a round trip, which on a busy machine is long."""
        slack = 1e6
        rounds = list(zip(*(named(events, "barrier") for events in trace.values())))
        self.assertEqual(len(rounds), count)
        for events in rounds:
            self.assertLess(max(event["ts"] for event in events), min(map(end, events)) + slack)

    def test_every_operation_of_every_rank_is_in_one_file(self):
        with Job(3, trace=self.folder, job=disguises.ODD_JOB) as job:
            ranks = job.form()
            all_do(ranks, "barrier 20")
            for tag in range(3):
                ranks[0].do(f"start recv 1 {tag} 5")
            for tag in range(3):
                ranks[1].do(f"send 0 {tag} 5")
                ranks[0].do("wait")
        trace = read_trace(self.folder)
        for rank in ranks:
            events = trace[rank.number]
            about = {"version": 1, "member": rank.number, "rank": rank.number}
            self.assertEqual(events[0]["args"], {**about, "job": disguises.ODD_JOB})
            self.assertRegex(named(events, "process_name")[0]["args"]["name"], rank.name)
            sequences = [event["args"]["sequence"] for event in named(events, "barrier")]
            self.assertEqual(sequences, list(range(1, 21)))
        # These ranks read one clock, so here the order is exact.
        for events in zip(*(named(events, "barrier") for events in trace.values())):
            self.assertLessEqual(
                max(event["ts"] for event in events), min(map(end, events)) + 0.002
            )
        receives = named(trace[0], "recv")
        self.assertEqual(len({event["tid"] for event in receives}), 3)
        self.assertEqual(len(named(trace[1], "send")), 3)
        for sent, received in zip(named(trace[1], "send"), receives):
            self.assertLess(sent["ts"], end(received))
            self.assertEqual((received["args"]["peer"], received["args"]["bytes"]), (1, 20))

    def test_clocks_that_differ_are_put_on_one_line(self):
        """Rank 3 has no connection to rank 0, so it gets the line from another."""
        prefixes = {number: disguises.clock_ahead(1000 * number) for number in (1, 2, 3, 4)}
        with Job(6, trace=self.folder, links="tcp", topology="ring") as job:
            ranks = job.form(*(job.start(number, prefix) for number, prefix in prefixes.items()))
            all_do(ranks, "barrier 5")
            self.assertEqual([line for rank in ranks for line in rank.log if line[0] != "="], [])
        self.assert_barriers_overlap(read_trace(self.folder), 5)

    def test_a_failure_and_a_joiner_are_traced(self):
        odd = disguises.host_name(disguises.ODD_HOST)
        with ElasticJob(3, trace=self.folder) as job:
            home = collections.namedtuple("Home", "prefix name")(odd, "127.0.0.1")
            ranks = job.form([home, None, None])
            ranks.pop(0).kill()
            ranks[0].tell("sum")
            ranks[0].fails("PEER_LOST", "has exited", 0)
            members.recover(ranks)
            members.all_say(job.admit(ranks, ranks[0]), "agree 1", "0x1")
        trace = read_trace(self.folder)
        self.assertIn(disguises.ODD_HOST_SHOWN, named(trace[0], "process_name")[0]["args"]["name"])
        failure = named(trace[1], "allreduce")[0]["args"]
        self.assertEqual(failure["status"], "COVEY_ERR_PEER_LOST")
        self.assertIn(disguises.ODD_HOST_SHOWN, failure["error"])
        (founder,), (joiner,) = named(trace[1], "agree"), named(trace[3], "agree")
        self.assertLess(max(founder["ts"], joiner["ts"]), min(end(founder), end(joiner)))

    def test_a_folder_that_cannot_be_used_is_refused(self):
        self.folder.touch()
        with Job(1, trace=self.folder) as job:
            job.start(0).fails("CONFIG", "for the setting trace: Not a directory")


if __name__ == "__main__":
    unittest.main()
