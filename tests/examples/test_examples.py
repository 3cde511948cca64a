"""Every example passes its own checks, and has a row in the table."""

import re
import unittest

from support import tool

SOURCES = tool.ROOT / "examples"
NAMES = sorted(path.stem for path in SOURCES.glob("*.c"))
MAKE_THEIR_OWN_RANKS = "local_ranks", "side_channel"


class Examples(unittest.TestCase):
    def succeeds(self, *command):
        result = tool.run(*command)
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        self.assertEqual(len(result.stdout.splitlines()), 1, result.stdout)

    def test_each_under_the_launcher(self):
        for name in NAMES:
            with self.subTest(name):
                ranks = 1 if name in MAKE_THEIR_OWN_RANKS else 3
                self.succeeds(tool.COVEY, "run", "-n", ranks, "--", tool.BUILD / "examples" / name)

    def test_each_alone(self):
        for name in NAMES:
            with self.subTest(name):
                self.succeeds(tool.BUILD / "examples" / name)

    def test_a_failure_is_reported(self):
        result = tool.run(tool.BUILD / "examples" / "allreduce", env={"COVEY_LINKS": "pigeon"})
        self.assertEqual((result.returncode, result.stdout), (1, ""))
        self.assertRegex(result.stderr, r"allreduce\.c:\d+: covey_init.*pigeon")

    def test_the_table_lists_them_all(self):
        listed = re.findall(r"^\| \[(\w+)\.c\]", (SOURCES / "README.md").read_text(), re.MULTILINE)
        self.assertEqual(sorted(listed), NAMES)


if __name__ == "__main__":
    unittest.main()
