"""The real kernels assemble for a GPU, and use only arithmetic that rounds as the host's does."""

import os
import re
import sys
import tempfile
import unittest
from pathlib import Path

from support.tool import BUILD, run

NVCC = os.environ.get("TEST_NVCC")
PTX = BUILD / "cuda" / "kernels.ptx"


class Kernels(unittest.TestCase):
    def test_they_assemble(self):
        with tempfile.TemporaryDirectory() as folder:
            binary = Path(folder) / "kernels.cubin"
            done = run(NVCC, "-cubin", "-arch=sm_80", "-o", binary, PTX)
            self.assertEqual(done.returncode, 0, done.stderr)
            self.assertIn(b"covey_reduce_kernel", binary.read_bytes())

    def test_floats_are_rounded_to_nearest_and_never_fused_or_flushed(self):
        """An operation that names its rounding is one that the assembler may not fuse."""
        instructions = set(re.findall(r"^\s+([a-z.\d]+\.f(?:32|64))\s", PTX.read_text(), re.M))
        inexact = {i for i in instructions if re.match("add|sub|mul|div|fma|mad|rcp|min|max", i)}
        self.assertIn("div.rn.f32", inexact)
        self.assertEqual(
            {i for i in inexact if not re.match(r"(add|sub|mul|div)\.rn\.f", i)}, set()
        )
        self.assertEqual({i for i in instructions if "ftz" in i}, set())

    def test_they_take_the_arguments_that_they_are_launched_with(self):
        entries = re.findall(r"\.entry (\w+)\((.*?)\)", PTX.read_text(), re.S)
        widths = {name: re.findall(r"\.param \.u(\d+)", text) for name, text in entries}
        expected = {
            "covey_reduce_kernel": ["32", "32", "64", "64", "64"],
            "covey_divide_kernel": ["32", "64", "64", "32"],
        }
        self.assertEqual(widths, expected)


if __name__ == "__main__":
    if not NVCC:
        print("skipped: this build has no CUDA toolkit")
        sys.exit(77)
    unittest.main()
