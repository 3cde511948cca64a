"""Both profiles on the real libibverbs: Soft-RoCE in Debian's kernel, booted once under QEMU."""

import contextlib
import json
import lzma
import os
import re
import shutil
import subprocess
import sys
import tempfile
import unittest
from dataclasses import dataclass
from pathlib import Path

from support.tool import BUILD, COVEY, SANITIZE, program, run

GUEST = Path(os.environ.get("TEST_GUEST", "/nonexistent"))
PROFILES = ["reliable", "thunderbolt"]
MIB = 1 << 20
MTU = 4096

# Heartbeats and the like run on timers, so their number follows the speed of the host. With their
# acknowledgements they average 120 to 150 bytes a packet; data would come in far longer ones.
CONTROL_PACKET = 160


def modules(names, found):
    """Adds the modules of these names to `found`, each after those that it needs."""
    for name in names:
        if name and name not in found:
            path = next(GUEST.rglob(f"{name}.ko*"))
            code = lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()
            modules(re.search(rb"\0depends=(.*?)\0", code)[1].decode().split(","), found)
            found[name] = code
    return found


def files():
    provider = next(Path("/usr/lib/x86_64-linux-gnu/libibverbs").glob("librxe-rdmav*.so"))
    programs = [COVEY, program("guest_conformance"), program("guest_rank"), shutil.which("rdma")]
    found = {f"bin/{Path(path).name}": path for path in programs}
    found["bin/busybox"] = found["bin/sh"] = next(GUEST.rglob("bin/busybox"))
    found["init"] = Path(__file__).parent / "guest" / "init.sh"
    found[f"lib/{provider.name}"] = provider
    for path in ["etc/libibverbs.d/rxe.driver", "lib64/ld-linux-x86-64.so.2"]:
        found[path] = f"/{path}"
    for name, path in re.findall(r"(\S+) => (/\S+)", run("ldd", provider, *programs).stdout):
        found[f"lib/{name}"] = path
    contents = {name: Path(path).read_bytes() for name, path in found.items()}
    wanted = modules(["crc32_generic", "veth", "rdma_rxe"], {})
    return contents | {f"modules/{n:02}.ko": code for n, code in enumerate(wanted.values())}


def write_initramfs(archive, contents):
    """In cpio's "newc" format."""
    folders = sorted({str(folder) for name in contents for folder in Path(name).parents} - {"."})
    entries = [(name, 0o40755, b"") for name in folders]
    entries += [(name, 0o100755, data) for name, data in contents.items()]
    for number, (name, mode, data) in enumerate([*entries, ("TRAILER!!!", 0, b"")], 1):
        fields = [number, mode, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(name) + 1, 0]
        for part in (f"070701{''.join(f'{n:08x}' for n in fields)}{name}\0".encode(), data):
            archive.write(part + bytes(-len(part) % 4))
    archive.flush()


def boot():
    """Returns what the guest printed, even if it had to be stopped."""
    console = BUILD / "tests" / "soft-roce.log"
    # With no AVX, which costs more to emulate than it saves.
    machine = "-accel tcg -cpu Westmere -smp 2 -m 1G -nic none -display none -no-reboot"
    with tempfile.NamedTemporaryFile() as archive, contextlib.suppress(subprocess.TimeoutExpired):
        write_initramfs(archive, files())
        console.write_text("")
        done = run(
            *["qemu-system-x86_64", *machine.split(), "-serial", f"file:{console}"],
            *["-kernel", next(GUEST.rglob("vmlinuz*")), "-initrd", archive.name],
            *["-append", "console=ttyS0 loglevel=1 panic=-1 mitigations=off cryptomgr.notests"],
            deadline=int(os.environ.get("TEST_GUEST_SECONDS", "560")),
        )
        print(done.stderr)
    return console.read_text(errors="replace")


@dataclass
class Step:
    output: str
    status: int
    packets: int
    receives: int
    socket_bytes: int
    socket_packets: int


class SoftRoce(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.console = boot()
        print(cls.console)

    def step(self, name):
        found = re.search(rf"STEP {name}\n(.*?)END ([\d ]+) [\d.]+\n", self.console, re.DOTALL)
        self.assertTrue(found, f"the guest did not finish the step {name}")
        status, *counts = map(int, found[2].split())
        step = Step(found[1], status, *(b - a for a, b in zip(counts[:4], counts[4:])))
        self.assertEqual(step.status, 0, step.output)
        return step

    def each(self, name):
        return [(profile, self.step(f"{profile} {name}")) for profile in PROFILES]

    def assert_by_rdma(self, step, least):
        self.assertGreater(step.packets * MTU, least)
        self.assertLess(step.socket_bytes - step.socket_packets * CONTROL_PACKET, least / 50)

    def test_the_device_is_listed(self):
        (device,) = json.loads(self.step("devices").output)["devices"]
        facts = [device[key] for key in ("name", "kind", "state", "address", "problem")]
        self.assertEqual(facts, ["rxe0", "roce", "active", "192.0.2.1", None])

    def test_the_link_keeps_its_contract(self):
        for _, step in self.each("conformance"):
            self.assertRegex(step.output, r"PASSED  \] 2\d test")
            self.assert_by_rdma(step, 20 * MIB)

    def test_collectives_are_exact(self):
        for _, step in self.each("collectives"):
            self.assertIn('"rdma"', step.output)
            self.assert_by_rdma(step, 8 * MIB)

    def test_the_other_collectives_are_exact(self):
        for _, step in self.each("others"):
            for rank in range(3):
                self.assertIn(f"rank {rank} has all right, by rdma", step.output)
            # Among three ranks, the seven that carry data must move 22 blocks of 64 KiB.
            self.assert_by_rdma(step, 22 * MIB // 16)

    def test_registered_memory_is_written_where_the_profile_can(self):
        for profile, step in self.each("message"):
            self.assertIn(f"{2 * MIB} words are right, by rdma", step.output)
            self.assert_by_rdma(step, 8 * MIB)
            # A receive holds at most 64 KiB, so fewer of them cannot have carried the message.
            self.assertEqual(step.receives < 128, profile == "reliable", step)

    def test_cabled_ranks_use_the_queue_pairs_that_they_booked(self):
        for profile, step in self.each("message"):
            ends = step.output.count("takes its booked queue pairs")
            self.assertEqual(ends, 4 if profile == "thunderbolt" else 0, step.output)

    def test_a_killed_peer_is_named(self):
        for _, step in self.each("death"):
            self.assertEqual(len(re.findall(r"COVEY_ERR_PEER_LOST: .*rank 2 ", step.output)), 2)
            self.assert_by_rdma(step, 8 * MIB)


if __name__ == "__main__":
    if SANITIZE or not (GUEST / "unpacked").exists() or not shutil.which("qemu-system-x86_64"):
        print("skipped: it needs `./dev test rdma`, on Debian for x86-64, without sanitizers")
        sys.exit(77)
    unittest.main()
