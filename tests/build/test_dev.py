"""The arguments of ./dev and its installing, with test doubles for the package tools and CMake."""

import os
import shutil
import tempfile
import unittest
from pathlib import Path

from support.tool import ROOT, run

REAL = [
    "awk",
    "bash",
    "cut",
    "dirname",
    "env",
    "find",
    "grep",
    "id",
    "mkdir",
    "sort",
    "tail",
    "uname",
]
REAL += ["cat", "xargs", "echo", "true"]

# A library is missing while its name is in $STATE/missing and no package has been installed.
DOUBLES = {
    "cc": "cat >/dev/null",
    "cmake": 'echo "cmake $*" >>"$STATE/calls"',
    "ninja": "",
    "ccache": "",
    "dpkg-query": "exit 1",
    "pkg-config": """[[ -e $STATE/installed || "$*" != *$(cat "$STATE/missing")* ]]""",
    "sudo": '[[ $1 == -n ]] && shift && "$@"',
    "apt-get": """
        echo "apt-get $*" >>"$STATE/calls"
        if [[ $* == *update ]]; then : >"$STATE/updated"; exit; fi
        [[ -e $STATE/updated && ! -e $STATE/broken ]] && : >"$STATE/installed"
    """,
}


class Dev(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory(prefix="covey test ")
        self.addCleanup(folder.cleanup)
        self.state = Path(folder.name)
        shutil.copy(ROOT / "dev", self.state)
        shutil.copytree(ROOT / "scripts", self.state / "scripts")
        (self.state / "tests" / "link").mkdir(parents=True)
        (self.state / "tests" / "link" / "test_one.c").touch()
        (self.state / "calls").touch()

        self.path = self.state / "bin"
        self.path.mkdir()
        for name in REAL:
            os.symlink(shutil.which(name), self.path / name)
        for name, script in DOUBLES.items():
            (self.path / name).write_text(f"#!/usr/bin/env bash\n{script}\n")
            (self.path / name).chmod(0o755)

    def dev(self, *arguments, missing="nothing", **variables):
        (self.state / "missing").write_text(missing)
        unset = dict.fromkeys(["CC", "DEV_STRICT", "DEV_NO_INSTALL"])
        env = {**unset, "PATH": self.path, "STATE": self.state, **variables}
        return run(self.state / "dev", *arguments, env=env, cwd="/")

    def calls(self, program):
        lines = (self.state / "calls").read_text().splitlines()
        return [line for line in lines if line.startswith(program)]

    def test_installs_nothing_when_nothing_is_missing(self):
        done = self.dev("build")
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertEqual(self.calls("apt-get"), [])
        self.assertEqual(len(self.calls("cmake")), 1)

    def test_installs_only_what_is_missing_after_updating_stale_lists(self):
        done = self.dev("build", missing="jansson")
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertIn("installing libjansson-dev with apt-get", done.stderr)
        last_words = [call.split()[-2:] for call in self.calls("apt-get")]
        self.assertEqual(last_words[1][1], "update")
        self.assertEqual(last_words[2], ["--no-install-recommends", "libjansson-dev"])

    def test_gives_the_command_when_it_may_not_install(self):
        done = self.dev("build", missing="jansson", DEV_NO_INSTALL=1)
        self.assertEqual(done.returncode, 1)
        self.assertIn("sudo apt-get install --no-install-recommends libjansson-dev\n", done.stderr)
        self.assertEqual(self.calls(""), [])

    def test_goes_on_without_an_optional_package_unless_strict(self):
        (self.state / "broken").touch()
        done = self.dev("build", missing="ngtcp2")
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertIn("Covey is built without QUIC", done.stderr)
        self.assertEqual(self.dev("build", missing="ngtcp2", DEV_STRICT=1).returncode, 1)

    def test_strict_makes_warnings_errors(self):
        self.dev("build", DEV_STRICT=1)
        self.assertIn("-DCOVEY_WERROR=ON", self.calls("cmake")[0])

    def test_a_failed_build_fails(self):
        (self.path / "ninja").write_text("#!/usr/bin/env bash\necho 'a.c:1: error'; exit 1\n")
        done = self.dev("build")
        self.assertEqual(done.returncode, 1)
        self.assertIn("a.c:1: error", done.stderr)

    def test_an_unknown_suite_lists_the_suites(self):
        for arguments in (["lnk"], ["asan", "lnk"], [""]):
            done = self.dev("test", *arguments)
            self.assertEqual(done.returncode, 1)
            self.assertIn("There are: link; and asan, tsan, noquic and portable", done.stderr)

    def test_misuse_shows_the_usage(self):
        for arguments in ([], ["biuld"], ["build", "fast"], ["test", "link", "api"]):
            done = self.dev(*arguments)
            self.assertEqual(done.returncode, 2)
            self.assertIn("Usage: ./dev", done.stderr)


if __name__ == "__main__":
    unittest.main()
