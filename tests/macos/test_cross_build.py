"""The library and the tool compile and link for arm64 macOS. Nothing here runs them.

The dependencies' headers are this machine's, and their libraries are stubs that have only names.
"""

import os
import struct
import sys
import tempfile
import unittest
from pathlib import Path

from support.tool import ROOT, run

ZIG = os.environ.get("TEST_ZIG")

# Only these are borrowed, so that a header which macOS lacks is missed.
HEADERS = {
    "gnutls": ["gnutls"],
    "nettle": ["nettle"],
    "hogweed": [],
    "jansson": ["jansson.h", "jansson_config.h"],
    "libngtcp2": ["ngtcp2"],
    "libngtcp2_crypto_gnutls": [],
}

OPTIONS = ["-target", "aarch64-macos", "-std=c11", "-O0", "-g0", "-fno-sanitize=undefined"]
OPTIONS += ["-Wall", "-Wextra", "-Wshadow", "-Werror", "-D__APPLE_USE_RFC_3542", "-I", "include"]

MACH_O_ARM64 = (0xFEEDFACF, 0x0100000C)
EXECUTABLE, DYNAMIC_LIBRARY = 2, 6


def variable(package, name):
    return Path(run("pkg-config", f"--variable={name}", package).stdout.strip())


def borrow(package, folder):
    """Links the package's headers into `folder`, and returns the names that it exports."""
    for name in HEADERS[package]:
        (folder / name).symlink_to(variable(package, "includedir") / name)
    library = variable(package, "libdir") / f"lib{package.removeprefix('lib')}.so"
    lines = run("nm", "--portability", "--dynamic", "--defined-only", library).stdout.splitlines()
    return {line.split()[0].partition("@")[0] for line in lines if line.split()[1] != "A"}


def borrow_verbs(folder):
    """Zig lacks Apple's verbs header, so Linux's stands in, with the few types that it needs."""
    wanted = [Path("/usr/include", name) for name in ("infiniband", "rdma", "xxhash.h")]
    if not all(path.exists() for path in wanted):
        return False
    for path in wanted:
        (folder / path.name).symlink_to(path)
    lines = ["#pragma once", "#include <stdint.h>", "#define __aligned_u64 __u64"]
    for bits in (8, 16, 32, 64):
        lines += [f"typedef uint{bits}_t __u{bits}, __be{bits}; typedef int{bits}_t __s{bits};"]
    (folder / "linux").mkdir()
    (folder / "linux" / "types.h").write_text("\n".join(lines))
    return True


def sources(folder, *left_out):
    found = (path.relative_to(ROOT) for path in sorted((ROOT / folder).rglob("*.c")))
    return [path for path in found if not any(map(path.match, ["*_linux.c", *left_out]))]


@unittest.skipUnless(ZIG and sys.platform == "linux", "./dev test macos provides zig, on Linux")
class CrossBuild(unittest.TestCase):
    def build(self, output, kind, *arguments):
        command = [ZIG, "cc", *OPTIONS, "-isystem", output.parent, *arguments, "-o", output]
        done = run(*command, cwd=ROOT, deadline=540)
        self.assertEqual(done.returncode, 0, done.stderr[-8000:])
        magic, processor, _, made = struct.unpack_from("<4I", output.read_bytes())
        self.assertEqual((magic, processor, made), (*MACH_O_ARM64, kind))

    def test_the_library_and_the_tool_link(self):
        with tempfile.TemporaryDirectory(prefix="covey-test-") as name:
            folder = Path(name)
            packages = [p for p in HEADERS if run("pkg-config", "--exists", p).returncode == 0]
            names = set().union(*(borrow(package, folder) for package in packages))
            stubs = folder / "stubs.c"
            stubs.write_text("".join(f"void {name}(void) {{}}\n" for name in sorted(names)))
            dependencies, library = folder / "libstubs.dylib", folder / "libcovey.dylib"
            self.build(dependencies, DYNAMIC_LIBRARY, "-shared", stubs)

            quic = "libngtcp2_crypto_gnutls" in packages
            absent = Path("src/link/quic/absent.c")
            files = sources("src", str(absent)) if quic else [*sources("src", "quic/*"), absent]
            rdma = borrow_verbs(folder)
            for path in sources("src/link/rdma", "cabling.c"):
                if (path.name == "absent.c") == rdma:
                    files.remove(path)
            cuda = sources("src/device/cuda", "cuda/absent.c")
            files = [path for path in files if path not in cuda]
            options = ["-shared", "-fvisibility=hidden", f"-DCV_HAVE_QUIC={quic:d}", "-I", "src"]
            self.build(library, DYNAMIC_LIBRARY, *options, *files, dependencies)

            files = sources("tools")
            self.build(folder / "covey", EXECUTABLE, "-I", "tools", *files, library, dependencies)


if __name__ == "__main__":
    unittest.main()
