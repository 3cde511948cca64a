"""The key reaches no log, no error and no stranger, and its text does not stay in memory."""

import contextlib
import hashlib
import hmac
import re
import socket
import tempfile
import unittest
from pathlib import Path

from support import tool
from support.ranks import Job, exercise, on_each_link

KEY = "a secret that must stay one: 7f3c9a1e"


def forms_of(text):
    """The key, and the secret that TLS gets from it (HKDF), each also in hexadecimal."""
    extracted = hmac.digest(b"covey", text.encode(), hashlib.sha256)
    derived = hmac.digest(extracted, b"pre-shared key\x01", hashlib.sha256)
    return [text.encode(), derived, text.encode().hex().encode(), derived.hex().encode()]


def count_in_memory(process, needle):
    """In the writable memory of a child of this test."""
    found = 0
    with open(f"/proc/{process.pid}/mem", "rb", buffering=0) as memory:
        for line in Path(f"/proc/{process.pid}/maps").read_text().splitlines():
            if area := re.match(r"(\w+)-(\w+) rw-p", line):
                start, end = int(area[1], 16), int(area[2], 16)
                with contextlib.suppress(OSError):  # It has been unmapped meanwhile.
                    memory.seek(start)
                    found += memory.read(end - start).count(needle)
    return found


def assert_free_of_key(test, said):
    for form in forms_of(KEY):
        test.assertNotIn(form, said)


def check_keyless_seed(test, here="127.0.0.1", seed_at="127.0.0.1", seed_home=(), guest_home=()):
    """The test stands between the two, at the address `here`, and keeps all that the guest says."""
    with Job(2, seed_at, links="tcp") as job, socket.create_server((here, 0)) as listener:
        impostor = job.start(0, seed_home, key="not the key of this job")
        job.start(1, guest_home, key=KEY).fails("AUTH", "its key differs", 0)  # So it is listening.
        guest = job.start(1, guest_home, key=KEY, seed=f"{here}:{listener.getsockname()[1]}")
        listener.settimeout(tool.DEADLINE)
        onward = socket.create_connection((seed_at, job.port), tool.DEADLINE)
        with listener.accept()[0] as caller, onward, caller.makefile("rb") as heard:
            caller.settimeout(tool.DEADLINE)
            said = heard.read(5)
            said += heard.read(int.from_bytes(said[3:], "big"))
            onward.sendall(said)
            caller.sendall(onward.recv(4096))
            test.assertEqual(heard.read(), b"", "it went on after its ClientHello")
        guest.fails("AUTH", "its key differs", 0)
        assert_free_of_key(test, said)
        impostor.kill()


class Secrets(unittest.TestCase):
    @on_each_link
    def test_the_fullest_log_has_no_key(self, link):
        with Job(2, key=KEY, log="debug", **link) as job:
            seed = job.start(0)
            job.start(1, key=KEY + "!").fails("AUTH", "its key differs", 0)
            job.start(1, key=KEY + "\x01").fails("CONFIG", "bad value for the setting key")
            job.start(1, key=None, kye=KEY).fails("AUTH", "its key differs", 0)
            exercise(job.form(seed))
        said = "".join(line for rank in job.processes for line in rank.log)
        self.assertIn("is open on", said)
        assert_free_of_key(self, said.encode())

    def test_a_seed_that_lacks_the_key_never_receives_it(self):
        check_keyless_seed(self)

    @unittest.skipIf(tool.SANITIZE, "a sanitizer maps terabytes")
    def test_memory_is_wiped(self):
        text, derived = forms_of(KEY)[:2]
        with tempfile.NamedTemporaryFile("w") as file:
            print(KEY, file=file, flush=True)
            with Job(2, key_file=file.name) as job:
                ranks = job.form()
                exercise(ranks)
                for rank in ranks:
                    try:
                        self.assertEqual(count_in_memory(rank.process, text), 0)
                    except PermissionError:
                        self.skipTest("this system keeps a child's memory from its parent")
                    self.assertGreater(count_in_memory(rank.process, derived), 0)
                for rank in ranks:
                    rank.do("close")
                    self.assertEqual(count_in_memory(rank.process, derived), 0)


if __name__ == "__main__":
    unittest.main()
