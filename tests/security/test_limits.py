"""The limits of docs/limits.md that no other suite crosses, and that the page names real tests."""

import re
import tempfile
import unittest

from support import tool
from support.ranks import Job


class Limits(unittest.TestCase):
    def test_the_page_names_real_tests(self):
        page = (tool.ROOT / "docs" / "limits.md").read_text()
        names = re.findall(r"`([a-z]+)\.([a-z]+)`", page)
        self.assertGreater(len(names), 10)
        for suite, name in names:
            self.assertTrue(list((tool.ROOT / "tests" / suite).glob(f"test_{name}.*")), name)

    def test_long_settings(self):
        with Job(2) as job:
            job.start(1, seed="h" * 256 + ":1").fails("CONFIG", "setting seed")
            job.start(1, cert_file="p" * 4096).fails("CONFIG", "path of 1 to 4095 bytes")

    def test_a_long_list_of_hosts(self):
        with tempfile.NamedTemporaryFile() as file:
            file.truncate(16 << 20)
            with Job(2, env={"MLX_RANK": 0, "MLX_HOSTFILE": file.name}) as job:
                job.start(0, seed=None, size=None, rank=None).fails("CONFIG", "too long")


if __name__ == "__main__":
    unittest.main()
