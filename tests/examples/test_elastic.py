"""The elastic example learns as well through a kill and a join as it does undisturbed."""

import re
import unittest

from support import tool

PROGRAM = tool.BUILD / "examples" / "elastic"


class Elastic(unittest.TestCase):
    def drill(self, sizes):
        """The (step, ranks) at which each world began."""
        result = tool.covey("run", "--elastic", sizes, "--no-tag", "--", PROGRAM, "--drill")
        told = result.stdout + result.stderr
        self.assertEqual(result.returncode, 0, told)
        self.assertEqual(result.stderr.count("starting it again"), 1, told)
        self.assertRegex(result.stdout, r"failed: rank 0 \(")
        self.assertRegex(result.stdout, r"done after \d+ steps: 4 identical replicas, 9[5-9]\.")
        worlds = re.findall(r"^step (\d+): (\d+) ranks", result.stdout, re.MULTILINE)
        return sorted((int(step), int(ranks)) for step, ranks in worlds)

    def test_it_goes_on_and_takes_the_replacement_in(self):
        worlds = self.drill("2:4")
        self.assertEqual(worlds[:2], [(0, 4), (100, 3)])
        self.assertEqual([ranks for _, ranks in worlds[2:]], [4])

    def test_at_its_least_size_it_waits_for_the_replacement(self):
        self.assertEqual(self.drill("4:4"), [(0, 4), (100, 4)])

    def test_an_unknown_flag_is_refused(self):
        result = tool.run(PROGRAM, "--dril")
        self.assertEqual((result.returncode, result.stdout), (1, ""))
        self.assertIn("usage:", result.stderr)


if __name__ == "__main__":
    unittest.main()
