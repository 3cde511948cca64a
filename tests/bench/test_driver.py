"""The comparison's verdicts, turn-taking and deadlines, with made-up runs in place of libraries."""

import argparse
import contextlib
import io
import os
import sys
import unittest
from types import SimpleNamespace
from xml.etree import ElementTree

from support.tool import DEADLINE, ROOT

sys.path.insert(0, str(ROOT / "bench"))

import compare
import contenders
import evenness
import plot
import processes
import scenarios
from report import Row, Sweep, Table, Target, as_json, as_text, summary
from sizes import SIZES, ratio_for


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

    def test_a_sweep_is_judged_at_each_size(self):
        def sweep(*times):
            target = Target("us", ["them"], 1)
            rows = [Row(f"{i} B", {"us": [8], "them": t}, target) for i, t in enumerate(times)]
            return Sweep("scan", rows)

        self.assertIs(sweep([32], [8]).met(), True)
        self.assertIs(sweep([32], [4]).met(), False)
        self.assertIsNone(sweep([32], []).met())
        table = Table("name", "Title", "unit", [sweep([16], [1])])
        self.assertRegex(as_text(table), r"scan +2\.00 > 1\.0 +0\.12 < 1\.0 +0\.50x +NO")
        self.assertRegex(as_text(table, times=True), r"scan 0 B +8\.00 +16\.0 +2\.00x")
        self.assertEqual(as_json(table)["rows"][0]["sizes"][1]["samples"]["them"], [1])
        self.assertIn("1 met, 1 missed, 0 not judged", summary([table]))

    def test_rows_with_other_columns_get_another_heading(self):
        table = Table("name", "Title", "unit", [Row("x", {"a": [1]}), Row("y", {"b": [2]})])
        self.assertRegex(as_text(table), r"a\n +x +1\.00\n\n +b\n +y +2\.00$")
        self.assertIn("0 met, 0 missed, 0 not judged", summary([table]))

    def test_each_size_has_its_class(self):
        self.assertEqual([ratio_for(size, (1, 2, 3)) for size in SIZES], [1, 1, 2, 2, 3, 3])

    def test_exposure_runs_from_hidden_to_one_after_the_other(self):
        exposed = [scenarios.percent_exposed(10, 8, together) for together in (10, 12, 18)]
        self.assertEqual(exposed, [0, 25, 100])

    def test_a_miss_shows_in_both_forms(self):
        row = Row("8 B", {"us": [4], "them": [2]}, Target("us", ["them"], 1))
        table = Table("name", "Title", "unit", [row])
        self.assertRegex(as_text(table), r"8 B +4\.00 +2\.00 +0\.50x +1\.00x +NO")
        self.assertIs(as_json(table)["rows"][0]["met"], False)


class Cliffs(unittest.TestCase):
    def flagged(self, slowdown):
        def run(_link, _ranks, arguments):
            sizes = map(int, arguments[3:])
            return {f"allreduce:{size}": (500 + size) * slowdown(size) for size in sizes}

        bench = scenarios.Bench(SimpleNamespace(run=run), None, None, None, 1)
        with contextlib.redirect_stderr(io.StringIO()):
            table = evenness.cliffs(bench, contenders.SHM)
        return [row.label for row in table.rows if not row.met()]

    def test_a_latency_and_a_rate_make_none(self):
        self.assertEqual(self.flagged(lambda size: 1), [])

    def test_a_jump_a_drop_and_a_spike_are_each_found(self):
        self.assertEqual(self.flagged(lambda size: 2 if size > 4096 else 1), ["4100 B"])
        self.assertEqual(self.flagged(lambda size: 2 if size < 4096 else 1), ["4092 B"])
        self.assertEqual(self.flagged(lambda size: 2 if size == 6144 else 1), ["6 KiB"])


class Plot(unittest.TestCase):
    def bars(self, *runs):
        """The verdict, left and right of each bar, for runs that map labels to speeds."""
        results = []
        for speeds in runs:
            target = Target("us", ["them"], 1.5)
            rows = [Row(name, {"us": [1], "them": speed}, target) for name, speed in speeds.items()]
            table = as_json(Table("name", "a < b & c", "unit", rows))
            results.append({"machine": "mine", "rounds": 1, "tables": [table]})
        boxes = ElementTree.fromstring(plot.draw(results)).findall("{*}rect[@class]")
        return [
            (box.get("class"), int(box.get("x")), int(box.get("x")) + int(box.get("width")))
            for box in boxes[len(plot.VERDICTS) :]
        ]

    def test_a_loss_is_as_long_as_the_same_win(self):
        [(won, middle, right)], [(lost, left, end)] = (self.bars({"8 B": [s]}) for s in (2, 0.5))
        self.assertEqual((won, lost, end, middle - left), ("met", "lost", middle, right - middle))

    def test_files_are_merged_and_the_last_counts(self):
        bars = self.bars({"8 B": [2], "1 KiB": [2], "no rival": []}, {"1 KiB": [1.2], "x": [0.1]})
        self.assertEqual([bar[0] for bar in bars], ["met", "short", "lost"])

    def test_other_files_are_refused(self):
        self.assertRaisesRegex(argparse.ArgumentTypeError, "is not from", plot.load, __file__)
        self.assertRaisesRegex(argparse.ArgumentTypeError, "cannot read", plot.load, str(ROOT))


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

    def test_targets_names_scenarios(self):
        self.assertLess(set(compare.parse_scenario("targets")), scenarios.SCENARIOS.keys())

    def test_a_file_that_cannot_be_written_is_refused_at_once(self):
        for path in ROOT, ROOT / "no such folder" / "file":
            self.assertRaises(argparse.ArgumentTypeError, compare.parse_output, str(path))

    def test_sizes(self):
        self.assertEqual(compare.parse_sizes("4MiB,8,1k,8B"), [8, 1024, 4 << 20])
        for text in ("", "0", "7", "-8", "8,", "2G", "1T", "1.5K"):
            with self.subTest(text):
                self.assertRaises(argparse.ArgumentTypeError, compare.parse_sizes, text)


if __name__ == "__main__":
    unittest.main()
