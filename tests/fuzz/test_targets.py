"""Runs the libFuzzer targets that prepare.sh has built, two at a time, from seeds made here.

FUZZ_SECONDS is the time for each, and FUZZ_TARGETS a list of those to run. Corpora and findings
stay in build/fuzz. To look into a finding:  FUZZ_VERBOSE=1 build/fuzz/tests/bin/fuzz_NAME FILE
"""

import concurrent.futures
import json
import os
import re
import tempfile
import unittest
from pathlib import Path

from support import tool

FUZZ = tool.ROOT / "build" / "fuzz"
SECONDS = int(os.environ.get("FUZZ_SECONDS", "2"))


def frames():
    """Each kind of job, with no edits. The target's own mutator makes those."""
    return [b"\0", b"\1", b"\2"]


def handshakes():
    """Each exchange, with no edits."""
    return [bytes([kind]) for kind in range(12)]


def rdma():
    """Each plan with no edits, and then values of rdma_devices."""
    return [b"\0", b"\1", b"\2", b"\3", b"\4", b"\5a0:1:3, b1", b"\6a0:1,a1,b0:2"]


def settings():
    values = ["1", "0.5ms", "64MiB", "on", "shm,tcp", "[::1]:7420,a:1", "allreduce:ring", "2:8"]
    names = re.findall(r"COVEY_\w+", tool.covey("settings", "--json").stdout)
    return [f"{name}={value}\n".encode() for name in names for value in values]


def addresses():
    return [b"node-a:7420", b"10.0.0.1", b"[2001:db8::1]:1", b"fe80::1%eth0", b"a:1, b:65535"]


def launchers():
    slurm = "SLURM_PROCID=1 SLURM_NTASKS=4 SLURM_STEP_NUM_TASKS=4 SLURM_JOB_ID=7 SLURM_STEP_ID=0"
    pmi = "response_to_init", "my_kvsname kvsname=k", "get_result rc=1", "put_result", "barrier_out"
    pmi += ("get_result rc=0 value=00ff10",) * 2
    seeds = [
        (f"{slurm} SLURM_STEP_NODELIST=rack[1-2]-n[003-010,12],b7", ""),
        ("RANK=1 WORLD_SIZE=4 LOCAL_WORLD_SIZE=2 MASTER_ADDR=::1 MASTER_PORT=29500", ""),
        ("OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=2 PMIX_NAMESPACE=n@1", ""),
        ("JOB_COMPLETION_INDEX=1", ""),
        ("MLX_RANK=1 MLX_HOSTFILE=f", '[["10.0.0.1:5000"], ["::1:5001"]]'),
        ("MLX_RANK=0 MLX_IBV_DEVICES=f MLX_JACCL_COORDINATOR=a:1", '[[null, "a"], ["b", null]]'),
        ("PMI_RANK=0 PMI_SIZE=2 PMI_FD=9", "".join(f"cmd={answer}\n" for answer in pmi)),
    ]
    return ["\0".join((variables.replace(" ", "\n"), rest)).encode() for variables, rest in seeds]


def host_file():
    hosts = [{"ssh": "me@a", "ips": ["10.0.0.1"], "rdma": [None, "rdma_en2"]}, {"ssh": "b"}]
    texts = json.dumps(hosts), json.dumps({"backend": "ring", "envs": ["A=1"], "hosts": hosts})
    return [text.encode() for text in (*texts, "a slots=2 # first\r\n[fd00::1]:3\nme@c\n")]


def device_file():
    pair = [[None, ["rdma_en2", "rdma_en3"]], [["rdma_en4", "rdma_en5"], None]]
    ring = [[f"rdma_en{to}" if (to - at) % 2 else None for to in range(4)] for at in range(4)]
    return [f"00{json.dumps(pair)}".encode(), f"11{json.dumps(ring)}".encode()]


def secret_files():
    with tempfile.TemporaryDirectory() as folder:
        for words in ("key new --file key", "ca new", "ca issue a 10.0.0.1 ::1"):
            tool.covey(*words.split(), cwd=folder).check_returncode()
        return [path.read_bytes() for path in Path(folder).iterdir()]


MAKERS = frames, handshakes, rdma, settings, addresses, launchers
MAKERS += host_file, device_file, secret_files
SEEDS = {make.__name__: make for make in MAKERS}


def fuzz(name):
    corpus = FUZZ / "corpus" / name
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(SEEDS[name]()):
        (corpus / f"seed-{number}").write_bytes(seed)
    flags = {
        "max_total_time": SECONDS,
        "seed": os.environ.get("FUZZ_SEED", "1"),
        "len_control": 0,
        "timeout": tool.DEADLINE,
        "artifact_prefix": f"{FUZZ}/{name}-",
    }
    command = [FUZZ / "tests" / "bin" / f"fuzz_{name}", *(f"-{k}={v}" for k, v in flags.items())]
    return tool.run(*command, corpus, deadline=SECONDS + 3 * tool.DEADLINE, errors="replace")


class Targets(unittest.TestCase):
    def test_each_target_has_seeds(self):
        sources = Path(__file__).parent.glob("fuzz_*.c")
        self.assertEqual({path.stem.removeprefix("fuzz_") for path in sources}, set(SEEDS))

    def test_none_finds_a_fault(self):
        names = os.environ.get("FUZZ_TARGETS", "").replace(",", " ").split() or list(SEEDS)
        if "rdma" in names and not (FUZZ / "tests" / "fake_fabric").exists():
            with self.subTest(target="rdma"):
                names.remove("rdma")
                self.skipTest("this build has no RDMA")
        with concurrent.futures.ThreadPoolExecutor(2) as pool:
            for name, done in zip(names, pool.map(fuzz, names)):
                with self.subTest(target=name):
                    report = re.sub(r"(?m)^#\d+\t.*\n", "", done.stderr)
                    self.assertEqual(done.returncode, 0, report[-8000:])
                    print(name, re.search(r"#\d+\tDONE.*", done.stderr)[0])


if __name__ == "__main__":
    unittest.main()
