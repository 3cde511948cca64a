"""`covey devices`, and what a rank says of a bad device file or choice of devices."""

import json
import tempfile
import unittest
from pathlib import Path

from support.tool import BUILD, COVEY, covey

THUNDERBOLT, ROCE, INFINIBAND = range(3)
A, B = "rdma_en2", "rdma_en3"
MAC = f"{A}:{THUNDERBOLT}:0:1 {B}:{THUNDERBOLT}:0:1"


def on(fabric, **variables):
    return {"LD_LIBRARY_PATH": BUILD / "tests" / "fake_fabric", "FAKE_FABRIC": fabric, **variables}


class Devices(unittest.TestCase):
    def test_each_port_has_its_state_address_and_cure(self):
        ports = [
            ("rdma_en2", THUNDERBOLT, 0, 1, "active", "10.0.0.1", None),
            ("rdma_en3", THUNDERBOLT, 0, 0, "active", None, "take en3 out of the Thunderbolt"),
            ("rdma_en4", THUNDERBOLT, 1, 1, "down", "10.0.0.3", "check its cable"),
            ("roce0", ROCE, 0, 0, "active", None, "no IPv4 address"),
            ("roce1", ROCE, 5, 1, "active-defer", "10.0.0.5", "active-defer"),
            ("roce2", ROCE, 9, 1, "9", "10.0.0.6", "is 9"),
            ("ib0", INFINIBAND, 2, 0, "init", None, "subnet manager"),
            ("ib1", INFINIBAND, 3, 0, "armed", None, "subnet manager"),
            ("ib2", INFINIBAND, 0, 0, "active", None, None),
        ]
        env = on(" ".join(":".join(map(str, port[:4])) for port in ports))
        done = covey("devices", "--json", env=env)
        report = json.loads(done.stdout)
        self.assertEqual((done.returncode, report["available"]), (0, True))
        self.assertEqual(len(report["devices"]), len(ports))
        for got, (name, kind, _, _, state, address, cure) in zip(report["devices"], ports):
            self.assertEqual((got["name"], got["state"], got["address"]), (name, state, address))
            self.assertEqual(got["kind"], ["thunderbolt", "roce", "infiniband"][kind])
            self.assertIn(cure or "none", got["problem"] or "none")
        self.assertRegex(
            covey("devices", env=env).stdout, r"rdma_en2 +1 +thunderbolt +active +10\."
        )

    def test_with_no_port_ready_it_fails_and_says_why(self):
        for fabric, cure in [("", "rdma_ctl enable"), ("rdma_en2:0:1:1", "check its cable")]:
            done = covey("devices", env=on(fabric))
            self.assertEqual(done.returncode, 1)
            self.assertIn(cure, done.stdout + done.stderr)
            report = json.loads(covey("devices", "--json", env=on(fabric)).stdout)
            self.assertFalse(report["available"])
            self.assertIn(cure, report["problem"])

    def test_a_library_that_cannot_be_loaded_is_named(self):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "libibverbs.so.1").write_text("no library")
            done = covey("devices", env={"LD_LIBRARY_PATH": folder})
        self.assertEqual(done.returncode, 1)
        self.assertIn("there is no verbs library", done.stderr)


def ring(size, **cells):
    """A ring's rows; `c02=...` replaces cell [0][2]."""
    beside = {1: A, size - 1: B}
    return [
        [cells.get(f"c{i}{j}", beside.get((j - i) % size)) for j in range(size)]
        for i in range(size)
    ]


class Refusals(unittest.TestCase):
    def run_job(self, size, **variables):
        bench = [COVEY, "bench", "--sizes", "8", "--iters", "1"]
        return covey("run", "-n", size, *bench, env=on(MAC, **variables))

    def with_file(self, content, size):
        with tempfile.NamedTemporaryFile() as file:
            file.write(content if isinstance(content, bytes) else json.dumps(content).encode())
            file.flush()
            return self.run_job(size, COVEY_RDMA_FILE=file.name)

    def test_a_bad_device_file_is_refused_by_its_cell(self):
        cases = [
            ([[None, A], [A]], 2, "not square: cell [1][1] is missing"),
            ([[None, A, A], [A, None]], 2, "not square: cell [0][2] is one too many"),
            ([[None, A], ["rdma_en9", None]], 2, "cell [1][0] of the device file"),
            ([[None, [A, B]], [A, None]], 2, "cell [0][1] has 2 cables, but cell [1][0] has 1"),
            ([[None, A], [A, A]], 2, "cell [1][1] must be null"),
            ([[None, 7], [A, None]], 2, "cell [0][1] must be null, a device's name or a list"),
            ([[None, [A] * 9], [A, None]], 2, "cell [0][1] has 9 cables, and the limit is 8"),
            (
                ring(4, c12=None),
                2,
                "a mesh (cell [0][2] is empty) nor a ring (cell [1][2] is empty)",
            ),
            (ring(4, c23=[A, B]), 2, "cell [2][3] has 2 cables, but cell [0][1] has 1"),
            (ring(2), 3, "it has 2 rows, too few"),
            ({"hosts": []}, 2, "it must be a list of rows"),
            (b'[[null, "a"],\n ["a" null]]', 2, "line 2, column 10 is not JSON"),
            (json.dumps(ring(2)).encode("utf-16"), 2, "it is not UTF-8 text"),
        ]
        for content, size, message in cases:
            with self.subTest(message):
                done = self.with_file(content, size)
                self.assertNotEqual(done.returncode, 0)
                self.assertIn(message, done.stderr)

    def test_a_file_from_a_windows_editor_is_read(self):
        text = json.dumps(ring(2), indent=1).replace("\n", "\r\n")
        done = self.with_file(text.encode("utf-8-sig"), 2)
        self.assertEqual((done.returncode, done.stderr), (0, ""))

    def test_a_bad_choice_of_devices_is_refused(self):
        cases = [
            ("mlx5_0", "no device mlx5_0, only rdma_en2, rdma_en3"),
            (f"{A}:2", f"{A} has no port 2"),
            (f"{A}:one", "expected up to 8 of NAME[:PORT[:GID]]"),
            (A, "is a Thunderbolt port: give the device file"),
        ]
        for value, message in cases:
            with self.subTest(value):
                done = self.run_job(2, COVEY_LINKS="rdma", COVEY_RDMA_DEVICES=value)
                self.assertNotEqual(done.returncode, 0)
                self.assertIn(message, done.stderr)


if __name__ == "__main__":
    unittest.main()
