"""The timing loop reports no time for a library that gets a result wrong."""

import itertools
import os
import sys
import tempfile
import unittest
from pathlib import Path

from support.tool import BUILD, ROOT, covey, run

sys.path.insert(0, str(ROOT / "bench"))

from contenders import parse_figures
from scenarios import COLLECTIVES

FAKED = "allreduce", "reduce", "reduce_scatter", "reduce_scatterv", "allgather", "gather"


class Loop(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory(prefix="covey-test-")
        cls.addClassCleanup(folder.cleanup)
        cls.loop = Path(folder.name) / "loop"
        sources = [ROOT / "bench" / name for name in ("loop.c", "trial.c")]
        sources.append(Path(__file__).with_name("fake_adapter.c"))
        done = run(os.environ.get("TEST_CC", "cc"), *sources, "-o", cls.loop)
        assert done.returncode == 0, done.stderr

    def test_right_results_are_timed(self):
        done = run(self.loop, "time", ",".join(FAKED), 0.001, 4, 4096)
        self.assertEqual(done.returncode, 0, done.stderr)
        names = [f"{name}:{size}" for size in (4, 4096) for name in FAKED]
        self.assertEqual(list(parse_figures(done.stdout)), names)

    def test_wrong_results_are_caught(self):
        for name, flaw in itertools.product(FAKED, ("stale", "short", "own-twice", "swapped")):
            with self.subTest(name=name, flaw=flaw):
                done = run(self.loop, "time", name, 0.001, 4096, env={"FLAW": flaw})
                self.assertEqual((done.returncode, done.stdout), (1, ""))
                self.assertRegex(done.stderr, f"wrong result on rank 0: .* of {name} ")

    def test_wrong_results_are_caught_in_place(self):
        for flaw in "none", "stale", "short", "own-twice", "swapped":
            with self.subTest(flaw):
                done = run(self.loop, "time", "allreduce+inplace", 0.001, 4096, env={"FLAW": flaw})
                self.assertEqual("wrong result" in done.stderr, flaw != "none", done.stderr)

    def test_only_those_who_ask_get_the_librarys_memory(self):
        done = run(self.loop, "time", "reduce,reduce+alloc", 0.001, 8, env={"FLAW": "no-memory"})
        self.assertEqual(list(parse_figures(done.stdout)), ["reduce:8"])
        self.assertIn("out of memory", done.stderr)

    def test_unknown_names_are_refused(self):
        for name in (
            "allreduc",
            "allreducex",
            "allreduce+",
            "allreduce+f161",
            "scan+f16",
            "reduce,,",
        ):
            with self.subTest(name):
                self.assertIn("no such", run(self.loop, "time", name, 0.001, 8).stderr)

    def test_a_message_that_never_comes_is_caught(self):
        done = run(self.loop, "time", "pingpong", 0.001, 4096)
        self.assertEqual((done.returncode, done.stdout), (1, ""))
        self.assertIn("wrong result on rank 0", done.stderr)


class OnCovey(unittest.TestCase):
    def test_every_operation_passes_its_check(self):
        variants = [f"allreduce+{name}" for name in ("alloc", "inplace", "f16", "bf16+inplace")]
        names = [*COLLECTIVES, "pingpong", *variants]
        arguments = ["time", ",".join([*names, "barrier"]), 1e-6, 8, 4100]
        done = covey("run", "-n", 4, "--", BUILD / "bench" / "bench_loop", *arguments)
        self.assertEqual(done.returncode, 0, done.stderr)
        expected = {f"{name}:{size}" for name in names for size in (8, 4100)} | {"barrier:0"}
        self.assertEqual(parse_figures(done.stdout).keys(), expected)

    def test_the_floors_pass_their_checks(self):
        done = covey("run", "-n", 2, "--", BUILD / "bench" / "bench_floor", 1e-6, 40000)
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertEqual(list(parse_figures(done.stdout)), ["memcpy:40000", "cipher:40000"])

    def test_the_slow_links_figures_pass_their_checks(self):
        for mode, figure in ("urgent", "p99"), ("top-k", "top-k"), ("overlap", "sum+computing"):
            with self.subTest(mode):
                done = covey("run", "-n", 2, "--", BUILD / "bench" / "bench_shaped", mode, 1 << 19)
                self.assertEqual(done.returncode, 0, done.stderr)
                self.assertIn(figure, parse_figures(done.stdout))


if __name__ == "__main__":
    unittest.main()
