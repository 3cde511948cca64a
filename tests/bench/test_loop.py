"""The timing loop reports no time for a library that gets a sum wrong."""

import os
import tempfile
import unittest
from pathlib import Path

from support.tool import ROOT, run


class Loop(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory(prefix="covey-test-")
        cls.addClassCleanup(folder.cleanup)
        cls.loop = Path(folder.name) / "loop"
        sources = [ROOT / "bench" / "loop.c", Path(__file__).with_name("fake_adapter.c")]
        done = run(os.environ.get("TEST_CC", "cc"), *sources, "-o", cls.loop)
        assert done.returncode == 0, done.stderr

    def test_right_sums_are_timed(self):
        done = run(self.loop, "allreduce", 0.001, 4, 4096)
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertRegex(done.stdout, r"^result 4 \S+\nresult 4096 \S+\nlink fake\n$")

    def test_wrong_sums_are_caught(self):
        for flaw in ("stale", "short", "own-twice", "swapped"):
            with self.subTest(flaw):
                done = run(self.loop, "allreduce", 0.001, 4096, env={"FLAW": flaw})
                self.assertEqual((done.returncode, done.stdout), (1, ""))
                self.assertIn("wrong result on rank 0", done.stderr)


if __name__ == "__main__":
    unittest.main()
