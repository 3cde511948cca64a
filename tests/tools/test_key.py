"""covey key, with one configuration folder standing for each host."""

import json
import tempfile
import unittest
from pathlib import Path

from support import tool

KEY = "correct horse battery staple"


class Key(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory(prefix="covey-key-")
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def key(self, *arguments, host="a", env=None, **options):
        env = {"XDG_CONFIG_HOME": self.folder / host, **(env or {})}
        return tool.covey("key", *arguments, env=env, cwd=self.folder, **options)

    def output(self, *arguments, **options):
        result = self.key(*arguments, **options)
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        return result.stdout.removesuffix("\n")

    def assert_fails(self, result, text, status=1):
        self.assertEqual((result.returncode, result.stdout), (status, ""))
        self.assertIn(text, result.stderr)
        self.assertNotIn("horse", result.stderr)

    def test_show_makes_the_per_user_key_once(self):
        path = Path(self.output("path"))
        self.assertEqual(path, self.folder / "a" / "covey" / "key")
        self.assertFalse(path.exists())
        key = self.output("show")
        self.assertRegex(key, "^[0-9a-f]{64}$")
        self.assertEqual(path.read_text(), key + "\n")
        self.assertEqual(json.loads(self.output("show", "--json")), {"key": key})
        self.assertEqual(json.loads(self.output("path", "--json")), {"path": str(path)})

    def test_the_path_falls_back_to_the_home_folder(self):
        for config in None, "", "relative":
            path = self.output("path", env={"XDG_CONFIG_HOME": config, "HOME": self.folder})
            self.assertEqual(path, f"{self.folder}/.config/covey/key")

    def test_copying_between_hosts(self):
        key = self.output("show")
        for _ in range(2):
            self.output("import", host="b", input=key + "\n")
        self.assertEqual(self.output("show", host="b"), key)

        own = self.output("show", host="c")
        self.assert_fails(self.key("import", host="c", input=key), "--force")
        self.assertEqual(self.output("show", host="c"), own)
        self.output("import", "--force", "-", host="c", input=key)
        self.assertEqual(self.output("show", host="c"), key)

    def test_new_replaces_only_by_force_and_prints_no_key(self):
        said = self.output("new")
        first = self.output("show")
        self.assertIn(self.output("path"), said)
        self.assertNotIn(first, said)
        self.assert_fails(self.key("new"), "--force")
        self.output("new", "--force")
        self.assertNotEqual(self.output("show"), first)

    def test_a_named_file_beats_the_environment(self):
        env = {"COVEY_KEY": KEY}
        self.assert_fails(self.key("show", "--file", "job/key"), "job/key")
        self.output("new", "--file", "job/key", env=env)
        stored = (self.folder / "job" / "key").read_text().strip()
        self.assertEqual(self.output("show", "--file", "job/key", env=env), stored)
        self.assertEqual(self.output("show", env={"COVEY_KEY_FILE": "job/key"}), stored)
        self.assertEqual(self.output("show", env={"COVEY_KEY_FILE": "job/key", **env}), KEY)
        self.assertFalse((self.folder / "a").exists())
        self.assertIn("COVEY_KEY is set", self.key("new", env=env).stderr)

    def test_files_from_windows(self):
        source = self.folder / "key.txt"
        source.write_bytes(f"{KEY}\r\n".encode("utf-8-sig"))
        self.output("import", source)
        with source.open() as piped:
            self.output("import", stdin=piped)
        self.assertEqual(self.output("show"), KEY)

        source.write_bytes(f"{KEY}\r\n".encode("utf-16"))
        self.assert_fails(self.key("import", source), "UTF-16")
        with source.open() as piped:
            self.assert_fails(self.key("import", stdin=piped), "UTF-16")

    def test_bad_input_stores_nothing(self):
        causes = {
            "": "empty",
            "horse": "too short",
            f"Welcome!\n{KEY}\n": "several lines",
            f"{KEY}\0more": "binary",
            KEY * 40: "too long",
            KEY * 400: "too long",
        }
        for text, cause in causes.items():
            self.assert_fails(self.key("import", "--force", input=text), cause)
        self.assert_fails(self.key("import", KEY), "never from the command line")
        self.assert_fails(self.key("import", "."), "a directory")
        self.assertFalse((self.folder / "a").exists())

    def test_wrong_command_lines(self):
        self.assert_fails(self.key(), "Usage: covey key", 2)
        self.assert_fails(self.key("shwo"), "did you mean 'show'", 2)
        self.assert_fails(self.key("new", KEY), "takes no argument", 2)
        self.assert_fails(self.key("show", "--force"), "does not take --force", 2)


if __name__ == "__main__":
    unittest.main()
