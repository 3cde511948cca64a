"""A layer includes only itself and earlier layers, and users include only the public header."""

import os
import re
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
USERS = ["tools", "bench", "examples", "compat", "python"]


def includes(folder):
    """Yields (file, layer) for each include in `folder` that leads into src/."""
    for path in sorted(folder.rglob("*.[ch]")):
        for name in re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', path.read_text(), re.MULTILINE):
            candidates = (Path(os.path.normpath(base / name)) for base in (path.parent, SOURCE))
            found = next((file for file in candidates if file.exists()), None)
            if found and SOURCE in found.parents:
                yield path, found.relative_to(SOURCE).parts[0]


class Layers(unittest.TestCase):
    def test_every_folder_has_a_place(self):
        folders = {path.relative_to(SOURCE).parts[0] for path in SOURCE.rglob("*.[ch]")}
        self.assertEqual(folders - DEPTH.keys(), set())

    def test_layers_include_only_earlier_ones(self):
        found = [(own, *include) for own in DEPTH for include in includes(SOURCE / own)]
        self.assertIn(("os", "base"), [(own, layer) for own, _, layer in found])
        wrong = [
            f"{path.relative_to(ROOT)} includes {layer}/"
            for own, path, layer in found
            if layer != own and DEPTH[layer] >= DEPTH[own]
        ]
        self.assertEqual(wrong, [])

    def test_users_include_nothing_internal(self):
        wrong = [
            f"{path.relative_to(ROOT)} includes {layer}/"
            for user in USERS
            for path, layer in includes(ROOT / user)
        ]
        self.assertEqual(wrong, [])


if __name__ == "__main__":
    unittest.main()
