"""The comparison's verdicts, turn-taking and deadlines, with made-up runs in place of libraries."""

import argparse
import contextlib
import io
import os
import sys
import unittest

from support.tool import DEADLINE, ROOT

sys.path.insert(0, str(ROOT / "bench"))

import compare
import contenders
import processes
import scenarios
from report import Row, Sweep, Table, Target, as_json, as_text


class Verdicts(unittest.TestCase):
    def test_medians_are_compared_with_the_fastest_rival(self):
        samples = {"us": [2, 90, 1], "slow": [10, 10, 10], "fast": [3, 0.1, 4]}
        self.assertEqual(Row("", samples, Target("us", ["slow", "fast"], 1)).ratio(), 1.5)
        self.assertIs(Row("", samples, Target("us", ["slow", "fast"], 1.5)).met(), True)
        self.assertIs(Row("", samples, Target("us", ["slow", "fast"], 1.6)).met(), False)

    def test_a_rate_is_better_when_higher(self):
        row = Row("", {"us": [1], "them": [10]}, Target("us", ["them"], 0.2, higher_is_faster=True))
        self.assertEqual((row.ratio(), row.met()), (0.1, False))

    def test_no_verdict_without_every_rival(self):
        row = Row("", {"us": [1], "slow": [9], "absent": []}, Target("us", ["slow", "absent"], 1))
        self.assertIsNone(row.met())

    def test_a_limit_holds_for_every_column(self):
        self.assertIs(Row("", {"a": [0.5], "b": [0.9]}, limit=1).met(), True)
        self.assertIs(Row("", {"a": [0.5], "b": [1.0]}, limit=1).met(), False)
        self.assertIsNone(Row("", {"a": []}, limit=1).met())

    def test_a_limit_leaves_remarks_out(self):
        self.assertIs(Row("", {"a": [0.5], "b": [9]}, limit=1, remarks=["b"]).met(), True)
        self.assertIs(Row("", {"a": [9], "b": [0.5]}, limit=1, remarks=["b"]).met(), False)

    def test_a_sweep_is_judged_by_its_geometric_mean(self):
        def sweep(*times):
            target = Target("us", ["them"], 1)
            rows = [Row(f"{i} B", {"us": [8], "them": t}, target) for i, t in enumerate(times)]
            return Sweep("scan", rows, 1)

        self.assertIs(sweep([32], [4]).met(), True)
        self.assertIsNone(sweep([32], []).met())
        table = Table("name", "Title", "unit", [sweep([16], [1])])
        self.assertRegex(as_text(table), r"scan +2\.00x +0\.12x +0\.50x +1\.00x +NO")
        self.assertRegex(as_text(table, times=True), r"scan 0 B +8\.00 +16\.0 +2\.00x")
        self.assertEqual(as_json(table)["rows"][0]["sizes"][1]["samples"]["them"], [1])

    def test_a_miss_shows_in_both_forms(self):
        row = Row("8 B", {"us": [4], "them": [2]}, Target("us", ["them"], 1))
        table = Table("name", "Title", "unit", [row])
        self.assertRegex(as_text(table), r"8 B +4\.00 +2\.00 +0\.50x +1\.00x +NO")
        self.assertIs(as_json(table)["rows"][0]["met"], False)


class Rounds(unittest.TestCase):
    def interleave(self, runners):
        self.table = Table("name", "Title", "unit")
        with contextlib.redirect_stderr(io.StringIO()):
            return scenarios.interleave(self.table, runners, 3)

    def test_each_goes_first_in_turn(self):
        order = []
        self.interleave({name: lambda name=name: order.append(name) for name in "abc"})
        self.assertEqual("".join(order), "abcbcacab")

    def test_one_failure_voids_the_earlier_rounds(self):
        outcomes = ["result 8 1.5", "crashed"]
        results = self.interleave(
            {
                "bad": lambda: contenders.parse_figures(outcomes.pop(0)),
                "good": lambda: contenders.parse_figures("[1] noise\n[0] result 8 2e-07\n"),
            }
        )
        self.assertEqual(results, {"bad": [], "good": [{"8": 2e-7}] * 3})
        self.assertRegex(self.table.failures[0], "^bad: .*crashed")


class Processes(unittest.TestCase):
    def test_a_failure_carries_the_output(self):
        with self.assertRaisesRegex(processes.RunError, "status 3\n +oh dear"):
            processes.run(["sh", "-c", "echo oh dear >&2; exit 3"], DEADLINE)

    def test_a_late_child_is_ended(self):
        with processes.started(["sh", "-c", "echo $$ up; exec sleep 600"]) as child:
            child.await_output("up", DEADLINE)
            pid = int(child.output().split()[0])
            self.assertRaisesRegex(processes.RunError, "did not finish", child.finish, 0.01)
        self.assertRaises(ProcessLookupError, os.kill, pid, 0)


class Arguments(unittest.TestCase):
    def test_operations(self):
        self.assertEqual(compare.parse_operations("scan,barrier,scan"), ["scan", "barrier"])
        self.assertRaises(argparse.ArgumentTypeError, compare.parse_operations, "scan,")

    def test_sizes(self):
        self.assertEqual(compare.parse_sizes("4MiB,8,1k,8B"), [8, 1024, 4 << 20])
        for text in ("", "0", "7", "-8", "8,", "2G", "1T", "1.5K"):
            with self.subTest(text):
                self.assertRaises(argparse.ArgumentTypeError, compare.parse_sizes, text)


if __name__ == "__main__":
    unittest.main()
