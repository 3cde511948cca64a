""".ci/run, with a test double for ./dev."""

import shutil
import tempfile
import unittest
from pathlib import Path

from support.tool import ROOT, run

# The first tests end only once the linter has begun, which shows that the two overlap.
DEV = """#!/usr/bin/env bash
mkdir -p build
echo "output of $*"
[[ $* != lint ]] || : >build/linting
if [[ $* == test ]]; then
    until [[ -e build/linting ]]; do ((SECONDS < 50)) && sleep 0.05 || exit; done
fi
[[ $* != "$FAILING" ]]
"""


class Ci(unittest.TestCase):
    def check(self, failing):
        with tempfile.TemporaryDirectory(prefix="covey test ") as name:
            root = Path(name)
            shutil.copytree(ROOT / ".ci", root / ".ci")
            (root / "tests" / "large").mkdir(parents=True)
            (root / "tests" / "large" / "prepare.sh").touch()
            (root / "dev").write_text(DEV)
            (root / "dev").chmod(0o755)
            done = run(root / ".ci" / "run", env={"FAILING": failing})
        self.assertEqual(done.returncode, 1 if failing else 0, done.stdout + done.stderr)
        self.assertIn("output of lint\n", done.stdout)
        rows = [line for line in done.stdout.splitlines() if line.startswith("./dev ")]
        results = {row[6:20].strip(): row.split()[-1] for row in rows}
        self.assertLessEqual({"test", "test large", "test noquic", "lint"}, results.keys())
        failed = [step for step, result in results.items() if result != "ok"]
        self.assertEqual(failed, [failing] if failing else [])
        self.assertRegex(done.stdout, r"\ntotal +\d+ s\n$")

    def test_passes_when_every_step_does(self):
        self.check("")

    def test_a_failure_in_the_foreground_or_the_background_shows(self):
        self.check("test large")
        self.check("lint")


if __name__ == "__main__":
    unittest.main()
