"""pip installs the package into a clean environment outside the checkout, and it works there."""

import os
import shutil
import sys
import tempfile
import unittest
from pathlib import Path

from support.tool import ROOT, run

BUILD_SECONDS = 540

PROGRAM = """
import array, covey, ctypes, importlib.resources, sys
with covey.init() as world:
    number = array.array("i", [world.rank + 1])
    world.allreduce(number)
libraries = {line[line.index("/") :] for line in open("/proc/self/maps") if "libcovey" in line}
assert libraries and all(path.startswith(sys.prefix) for path in libraries), libraries
assert (importlib.resources.files(covey) / "py.typed").is_file()
assert ctypes.CDLL(covey.mpi_library()).MPI_Allreduce
print("sum", number[0])
"""


@unittest.skipUnless("TEST_WHEEL_FOLDER" in os.environ, "./dev test python builds the wheel")
class Installation(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory(prefix="covey install ")
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name).resolve()
        self.bin = self.folder / "venv" / "bin"
        self.do(sys.executable, "-m", "venv", "--without-pip", self.bin.parent)

    def do(self, *command, **options):
        done = run(*command, cwd=self.folder, env={"PYTHONPATH": None}, **options)
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        return done.stdout

    def install_and_use(self, *arguments):
        pip = sys.executable, "-m", "pip", "--python", self.bin / "python"
        self.do(*pip, "install", "--no-cache-dir", *arguments, deadline=BUILD_SECONDS)
        launch = self.bin / "covey", "run", "-n", "2", "--"
        self.assertEqual(self.do(*launch, self.bin / "python", "-c", PROGRAM).count("sum 3"), 2)

    def test_a_wheel(self):
        (wheel,) = Path(os.environ["TEST_WHEEL_FOLDER"]).glob("dist/*.whl")
        self.install_and_use("--no-index", wheel)

    def test_a_git_url(self):
        """Of the working tree, committed or not. It is built unoptimised, to save time."""
        source = self.folder / "source"
        shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns("build", ".git"))
        git = "git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@localhost"
        self.do(*git, "init")
        self.do(*git, "add", ".")
        self.do(*git, "commit", "--no-gpg-sign", "-m", "All")
        quickly = (
            "-Ccmake.build-type=None",
            "-Ccmake.define.COVEY_LTO=OFF",
            "-Ccmake.define.COVEY_CUDA=OFF",
        )
        self.install_and_use(*quickly, f"git+{source.as_uri()}")


if __name__ == "__main__":
    unittest.main()
