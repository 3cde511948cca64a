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

    def completions(self, *words):
        result = tool.covey("--complete", *words)
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        return result.stdout.split()

    def test_every_command_and_flag_is_found_from_a_slip(self):
        def slip(word):
            return word[:-2] + word[-1] + word[-2] if word[-1] != word[-2] else word + "x"

        for command in self.completions(""):
            self.assert_refused([slip(command)], f"did you mean '{command}'?")
            for flag in self.completions(command, "-"):
                self.assert_refused([command, slip(flag)], f"did you mean '{flag}'?")
        self.assert_refused(["RUN"], "did you mean 'run'?")
        self.assert_refused(["key", "improt"], "did you mean 'import'?")

    def test_completions(self):
        self.assertEqual(self.completions("help", "r"), self.completions("r"))
        self.assertEqual(self.completions("-"), ["--version", "--help"])
        self.assertEqual(self.completions("ca", "--days", "3", ""), ["new", "issue", "show"])
        self.assertIn("--elastic", self.completions("run", "-n", "2", "--e"))
        listed = re.search("choose from (.*)", tool.covey("bench", "zzz").stderr)[1].split(", ")
        self.assertCountEqual(self.completions("bench", ""), listed)

    def test_completing_runs_nothing(self):
        for words in ["run", "-n", "1", "echo", "-"], ["key", "show", ""], ["key", "--file", ""]:
            self.assertEqual(self.completions(*words), [])

    def test_lost_output_is_a_failure(self):
        with open(__file__) as read_only:
            result = tool.covey("--version", stdout=read_only)
        self.assertEqual(result.returncode, 1)
        self.assertIn("cannot write to stdout", result.stderr)


if __name__ == "__main__":
    unittest.main()
