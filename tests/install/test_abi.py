"""Programs that were built against the baseline still work. `./dev abi` renews it."""

import re
import shutil
import tempfile
import unittest
from pathlib import Path

import abi

from support.tool import BUILD, run

LAST_OF_CODEC = "size_t count, float *sums);"


@unittest.skipUnless(shutil.which("abidiff"), "./dev test install provides libabigail")
class Abi(unittest.TestCase):
    def test_the_headers_keep_to_the_baseline(self):
        self.assertEqual(abi.breaches(abi.INCLUDE), "")

    def test_the_library_exports_all_of_it(self):
        promised = set(re.findall(r"<elf-symbol name='(covey_\w+)'", abi.BASELINE.read_text()))
        self.assertIn("covey_init", promised)
        exported = run("nm", "--dynamic", "--defined-only", BUILD / "lib/libcovey.so.0").stdout
        self.assertEqual(promised - set(exported.split()), set())

    def breaches_after(self, *edits):
        with tempfile.TemporaryDirectory() as folder:
            header = Path(shutil.copytree(abi.INCLUDE, Path(folder, "include")), "covey.h")
            text = header.read_text()
            for old, new in edits:
                self.assertIn(old, text)
                text = text.replace(old, new, 1)
            header.write_text(text)
            return abi.breaches(header.parent)

    def test_additions_pass(self):
        function = "COVEY_API int covey_rank("
        edits = [
            (function, f"#define COVEY_NEW 1\nCOVEY_API int covey_new(void);\n{function}"),
            ("COVEY_OK = 0,", "COVEY_OK = 0, COVEY_ERR_NEW = 99,"),
            (LAST_OF_CODEC, f"{LAST_OF_CODEC} void *later;"),
        ]
        self.assertEqual(self.breaches_after(*edits), "")

    def test_changes_are_caught(self):
        for old, new, named in (
            ("COVEY_API int covey_rank(", "int covey_rank(", "covey_rank"),
            ("covey_comm *comm, int color,", "covey_comm *comm, long color,", "covey_split"),
            ("COVEY_ERR_AUTH = 3", "COVEY_ERR_AUTH = 33", "COVEY_ERR_AUTH"),
            ("COVEY_NO_PEER (-2)", "COVEY_NO_PEER (-3)", "COVEY_NO_PEER"),
            ("uint64_t reserved[5];", "uint64_t reserved[5], more;", "covey_envelope"),
            ("    void *context;", "    void *first, *context;", "covey_codec"),
        ):
            with self.subTest(new):
                self.assertIn(named, self.breaches_after((old, new)))


if __name__ == "__main__":
    unittest.main()
