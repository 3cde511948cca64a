"""What all commands share: help, the version, and errors in the command line."""

import re
import unittest

from support import tool


class CommandLine(unittest.TestCase):
    def assert_refused(self, arguments, text):
        result = tool.covey(*arguments)
        self.assertEqual((result.returncode, result.stdout), (2, ""))
        self.assertIn(text, result.stderr)
        self.assertIn("--help", result.stderr)

    def test_version_is_the_headers(self):
        header = (tool.ROOT / "include" / "covey.h").read_text()
        version = re.search(r'#define COVEY_VERSION "(.*)"', header)[1]
        self.assertEqual(tool.covey("--version").stdout, f"covey {version}\n")

    def test_every_command_has_help(self):
        overview = tool.covey("--help").stdout
        self.assertEqual(tool.covey("help").stdout, overview)
        commands = re.findall(r"^  (\w+) ", overview, re.MULTILINE)
        self.assertIn("help", commands)
        for command in commands:
            for arguments in [command, "--help"], [command, "-h"], ["help", command]:
                with self.subTest(arguments):
                    result = tool.covey(*arguments)
                    self.assertEqual((result.returncode, result.stderr), (0, ""))
                    self.assertIn(f"Usage: covey {command}", result.stdout)

    def test_mistyped_commands(self):
        self.assert_refused([], "no command given")
        self.assert_refused(["hlep"], "unknown command 'hlep'; did you mean 'help'?")
        self.assert_refused(["z" * 500], "choose from")

    def test_mistyped_flags(self):
        self.assert_refused(["--verison"], "did you mean '--version'?")
        self.assert_refused(["-version"], "did you mean '--version'?")
        self.assert_refused(["--zzz=secret"], "unknown flag '--zzz'\n")
        self.assert_refused(["--version=1"], "--version takes no value")
        self.assert_refused(["help", "help", "more"], "unexpected argument 'more'")

    def test_lost_output_is_a_failure(self):
        with open(__file__) as read_only:
            result = tool.covey("--version", stdout=read_only)
        self.assertEqual(result.returncode, 1)
        self.assertIn("cannot write to stdout", result.stderr)


if __name__ == "__main__":
    unittest.main()
