"""Settings, keys, the log, and forming a job over the program's own all-gather."""

import datetime
import logging
import logging.handlers
import os
import queue
import tempfile
import threading
import unittest.mock
from pathlib import Path

import covey
from rig import at_once, new_seed

from support.tool import DEADLINE


class Forming(unittest.TestCase):
    def test_with_nothing_it_is_a_group_of_one(self):
        with covey.init() as world:
            self.assertEqual(repr(world), "<covey.Comm: rank 0 of 1>")
        world.close()
        self.assertTrue(world.closed)

    def test_over_an_allgather_on_the_calling_thread(self):
        parts, both = [None, None], threading.Barrier(2, timeout=DEADLINE)

        def form(rank):
            caller = threading.current_thread()

            def allgather(mine):
                self.assertIs(threading.current_thread(), caller)
                parts[rank] = mine
                both.wait()
                gathered = parts[:]
                both.wait()
                return gathered

            handlers = {3: lambda call: bytes([rank])}
            with covey.init(allgather=allgather, rank=rank, size=2, handlers=handlers) as world:
                reply = bytearray(1)
                world.rpc(1 - rank, 3, None, reply)
                world.barrier()
                return reply[0]

        self.assertEqual(at_once(form, [0, 1]), [1, 0])

    def test_through_a_seed_that_then_goes(self):
        address = new_seed(self)
        with covey.Seed(seed=address) as seed:
            self.assertEqual(f"127.0.0.1:{seed.port}", address)
            worlds = at_once(lambda rank: covey.init(seed=address, size=2, rank=rank), [0, 1])
        seed.close()
        for world in worlds:
            self.addCleanup(world.close)
        at_once(covey.Comm.barrier, worlds)

    def test_an_allgathers_failure_is_the_cause(self):
        for allgather, cause in (
            (lambda mine: 1 / 0, ZeroDivisionError),
            (lambda mine: [mine] * 3, covey.ArgumentError),
            (lambda mine: [mine, mine + b"!"], covey.ArgumentError),
        ):
            with self.assertRaises(covey.SystemFailureError) as caught:
                covey.init(allgather=allgather, rank=0, size=2)
            self.assertIsInstance(caught.exception.__cause__, cause)

    def test_settings_take_pythons_values(self):
        seed = new_seed(self)
        common = {"size": 2, "seed": seed, "links": ["tcp"], "encrypt": False, "job": None}
        for timeout in 0.05, datetime.timedelta(milliseconds=50), "50ms":
            self.assertRaises(covey.TimedOutError, covey.init, rank=0, timeout=timeout, **common)
        self.assertRaisesRegex(covey.ConfigError, "timout", covey.init, timout=3)
        self.assertRaisesRegex(covey.ConfigError, "dead_after", covey.init, dead_after="soon")
        rows = {row.name: row for row in covey.settings()}
        self.assertEqual((rows["key"].variable, rows["key"].secret), ("COVEY_KEY", True))

    def test_the_log_may_go_to_logging(self):
        records, logger = queue.SimpleQueue(), logging.getLogger("covey")
        logger.addHandler(logging.handlers.QueueHandler(records))
        with unittest.mock.patch.dict(os.environ, COVEY_TIMOUT="1"):
            covey.init(use_logging=True).close()
        record = records.get(timeout=DEADLINE)
        self.assertEqual(record.levelno, logging.WARNING)
        self.assertRegex(record.getMessage(), "COVEY_TIMOUT is not a setting.*TIMEOUT$")

    def test_keys(self):
        with tempfile.TemporaryDirectory() as folder:
            path, key, other = Path(folder) / "key", covey.generate_key(), covey.generate_key()
            self.assertEqual(covey.key_path(key_file=path), path)
            covey.write_key(key, key_file=path)
            self.assertRaises(covey.Error, covey.write_key, other, key_file=path)
            self.assertEqual(covey.read_key(key_file=path), key)
            covey.write_key(other, replace=True, key_file=path)
            self.assertEqual(covey.read_key(key_file=path), other)

    def test_certificates(self):
        with tempfile.TemporaryDirectory() as folder:
            ca, member = Path(folder) / "ca", Path(folder) / "member"
            covey.create_ca(ca, "lab", days=2)
            self.assertRaises(covey.Error, covey.create_ca, ca, "lab", days=2)
            covey.issue_certificate(ca, member, "node-a", days=1)
            self.assertEqual(covey.certificate_fact(member, "names"), "node-a")
            covey.issue_certificate(ca, member, ["node-b", "127.0.0.1"], days=1, replace=True)
            self.assertEqual(covey.certificate_fact(member, "names"), "node-b 127.0.0.1")


if __name__ == "__main__":
    unittest.main()
