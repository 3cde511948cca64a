"""A layer includes only itself and earlier layers, and users include only the public header."""

import os
import re
import tempfile
import unittest
from pathlib import Path

from support.tool import ROOT

SOURCE = ROOT / "src"

# Folders of src/, lowest first. Those in one row do not include each other.
LAYERS = [
    ["base"],
    ["os"],
    ["reduce"],
    ["compress", "device"],
    ["link"],
    ["engine"],
    ["member"],
    ["coll", "rpc"],
    ["launch"],
    ["api"],
]
DEPTH = {folder: depth for depth, row in enumerate(LAYERS) for folder in row}
USERS = ["include", "tools", "bench", "examples", "compat", "python"]

# The simulator gives these layers their time, randomness and links, so they take none of their own.
STATE_MACHINES = {"engine", "member", "coll", "rpc"}
REAL_WORLD = {"os/clock.h", "os/random.h", "os/poller.h", "os/thread.h", "link/links.h"}


def includes(folder, source):
    """Yields (file, header) for each include in `folder` that leads into `source`."""
    for path in sorted(path for path in folder.rglob("*") if path.suffix in (".c", ".h", ".cu")):
        for name in re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', path.read_text(), re.MULTILINE):
            candidates = (Path(os.path.normpath(base / name)) for base in (path.parent, source))
            found = next((file for file in candidates if file.exists()), None)
            if found and source in found.parents:
                yield path, found.relative_to(source)


def may_include(own, header):
    """Both are relative to src/."""
    mine, theirs = own.parts[0], header.parts[0]
    if mine in STATE_MACHINES and header.as_posix() in REAL_WORLD:
        return False
    if mine == theirs == "link":
        return header.parent.as_posix() in ("link", "link/tls", own.parent.as_posix())
    return mine == theirs or DEPTH[theirs] < DEPTH[mine]


def breaches(root):
    source = root / "src"
    found = [pair for user in USERS for pair in includes(root / user, source)]
    for path, header in includes(source, source):
        if not may_include(path.relative_to(source), header):
            found.append((path, header))
    return [f"{path.relative_to(root)} includes {header}" for path, header in found]


class Layers(unittest.TestCase):
    def test_every_folder_has_a_place(self):
        folders = {path.relative_to(SOURCE).parts[0] for path in SOURCE.rglob("*.[ch]")}
        self.assertEqual(folders, DEPTH.keys())

    def test_includes_lead_only_to_earlier_layers(self):
        self.assertEqual(breaches(ROOT), [])

    def test_each_kind_of_breach_is_found(self):
        planted = {
            "src/base/upward.h": "engine/a.h",
            "src/coll/sideways.c": "rpc/a.h",
            "src/link/tcp/other_link.c": "link/quic/a.h",
            "src/member/real_time.c": "os/clock.h",
            "tools/internal.c": "base/a.h",
        }
        with tempfile.TemporaryDirectory() as folder:
            root = Path(folder)
            for name, header in planted.items():
                for path, text in (
                    (root / name, f'#include "{header}"'),
                    (root / "src" / header, ""),
                ):
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_text(text)
            expected = [f"{name} includes {header}" for name, header in planted.items()]
            self.assertCountEqual(breaches(root), expected)


if __name__ == "__main__":
    unittest.main()
