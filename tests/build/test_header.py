"""The headers stand alone, in C and in C++, under the strictest warnings that users may have on."""

import os
import shutil
import unittest

from support.tool import ROOT, run

WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Wundef", "-Wconversion", "-Werror"]
CC = os.environ.get("TEST_CC", "cc")
CXX = shutil.which("c++")

# Twice, to try the include guard.
SOURCE = """#include <covey.h>
#include <covey_link.h>
#include <covey_link.h>
#include <covey.h>
int main(void) { return covey_version()[0]; }
"""


class Header(unittest.TestCase):
    def assembly(self, compiler, language, standard):
        options = ["-x", language, f"-std={standard}", "-I", ROOT / "include", *WARNINGS]
        done = run(compiler, *options, "-S", "-o", "-", "-", input=SOURCE)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout

    def test_compiles_as_c11(self):
        self.assertIn("covey_version", self.assembly(CC, "c", "c11"))

    @unittest.skipUnless(CXX, "there is no C++ compiler")
    def test_compiles_as_cxx_with_c_linkage(self):
        for standard in ("c++11", "c++17"):
            with self.subTest(standard):
                self.assertRegex(self.assembly(CXX, "c++", standard), r"\b_?covey_version\b")


if __name__ == "__main__":
    unittest.main()
