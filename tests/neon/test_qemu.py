"""Cross-compiles the kernels and their checks for 64-bit Arm, and runs them under qemu-user."""

import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
COMPILER = "aarch64-linux-gnu-gcc"
EMULATOR = "qemu-aarch64"
SKIPPED = 77

FLAGS = ["-std=c11", "-D_GNU_SOURCE", "-O2", "-ffp-contract=off", "-static"]
WARNINGS = ["-Wall", "-Wextra", "-Wshadow", "-Wmissing-prototypes", "-Werror"]


def sources() -> list[Path]:
    checks = [path for path in ROOT.glob("tests/reduce/*.c") if not path.name.startswith("test_")]
    return sorted([*ROOT.glob("src/reduce/*.c"), *checks, ROOT / "tests/neon/run_checks.c"])


class Neon(unittest.TestCase):
    def output_of(self, *command: str | Path) -> str:
        result = subprocess.run(command, capture_output=True, text=True, timeout=200, check=False)
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        return result.stdout

    def test_neon_is_chosen_and_passes_every_check(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            program = Path(folder) / "checks"
            includes = [f"-I{ROOT / 'include'}", f"-I{ROOT / 'src'}"]
            self.output_of(COMPILER, *FLAGS, *WARNINGS, *includes, *sources(), "-lm", "-o", program)
            # This core has Armv8.0 and no more, so a newer instruction would fault.
            output = self.output_of(EMULATOR, "-cpu", "cortex-a53", program)
        print(output, end="")

        lines = output.splitlines()
        self.assertIn("best: neon", lines)
        self.assertIn("neon: every half: passed", lines)
        neon, scalar = (
            [line.removeprefix(prefix) for line in lines if line.startswith(prefix)]
            for prefix in ("neon: ", "scalar: ")
        )
        self.assertEqual(neon, scalar)


def main() -> None:
    if os.environ.get("TEST_SANITIZE"):
        print("skipped: the Arm program is never sanitized, so the plain build's run covers it")
        sys.exit(SKIPPED)
    missing = " and ".join(tool for tool in (COMPILER, EMULATOR) if not shutil.which(tool))
    if missing and "CI" in os.environ:
        sys.exit(f"CI must run the NEON kernels, but lacks {missing}")
    if missing:
        print(f"skipped: the NEON kernels did not run, for lack of {missing}")
        sys.exit(SKIPPED)
    unittest.main()


if __name__ == "__main__":
    main()
