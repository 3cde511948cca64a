"""The ABI of the public headers, as libabigail sees it. Run as a program, it renews the baseline.

The libraries that CI builds have line numbers but no types, so the types are read from a stand-in
that defines each declared function, with an empty body. The compiler holds the real definitions to
the same declarations, and test_abi.py compares the symbols. Macros go in as enumerators.
"""

import re
import subprocess
import tempfile
from pathlib import Path
from xml.etree import ElementTree

HERE = Path(__file__).resolve().parent
BASELINE = HERE / "libcovey.abi"
INCLUDE = HERE.parents[1] / "include"
NO_PATHS = "--no-corpus-path", "--no-comp-dir-path", "--no-show-locs", "--short-locs"

# These structs may grow, as may any that starts with its size.
LIBRARY_OWNS = (
    "covey_setting",
    "covey_change",
    "covey_rank_report",
    "covey_inspection",
    "covey_rank_report",
    "covey_inspection",
)

# Later versions raise these.
MOVING = "COVEY_VERSION", "COVEY_LINK_VERSION"


def stand_in(include):
    headers = sorted(include.glob("*.h"))
    code = re.sub(r"/\*.*?\*/", "", "".join(path.read_text() for path in headers), flags=re.DOTALL)
    lines = [f"#include <{path.name}>" for path in headers]
    for declaration in re.findall(r"^COVEY_API ([^;]+);", code, re.MULTILINE):
        lines.append(f"{declaration} {{ __builtin_trap(); }}")
    for name in re.findall(r"^#define (COVEY_\w+) (?!__)\S", code, re.MULTILINE):
        if name not in MOVING:
            lines.append(f"enum macro_{name} {{ VALUE_{name} = {name} }} macro_{name};")
    return "\n".join(lines)


def describe(include, output):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "covey.c").write_text(stand_in(include))
        build = "gcc", "-g", "-shared", "-fPIC", "-I", include, "covey.c", "-o", "libcovey.so"
        subprocess.run(build, cwd=folder, check=True, timeout=60)
        options = *NO_PATHS, "--no-architecture", "--no-elf-needed", "--type-id-style", "hash"
        write = "abidw", *options, "--out-file", output, "libcovey.so"
        subprocess.run(write, cwd=folder, check=True, timeout=60)


def structs(tree):
    return {node.get("name"): node for node in tree.iter("class-decl") if len(node)}


def drop_new_fields(path):
    """From the end of the structs that may grow. abidiff's own rule hides other changes too."""
    current = ElementTree.parse(path)
    now = structs(current)
    for name, old in structs(ElementTree.parse(BASELINE)).items():
        may_grow = name in LIBRARY_OWNS or old[0][0].get("name") == "struct_size"
        if may_grow and len(now.get(name, ())) > len(old):
            del now[name][len(old) :]
            now[name].set("size-in-bits", old.get("size-in-bits"))
    current.write(path)


def breaches(include):
    """What would break a program that was built against the baseline; "" if nothing would."""
    with tempfile.NamedTemporaryFile(suffix=".abi") as current:
        describe(include, current.name)
        drop_new_fields(current.name)
        command = "abidiff", "--no-added-syms", "--no-default-suppression", BASELINE, current.name
        done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    return f"status {done.returncode}: {done.stdout}{done.stderr}" if done.returncode else ""


if __name__ == "__main__":
    describe(INCLUDE, BASELINE)
