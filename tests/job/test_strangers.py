"""Empty, silent and garbled callers on the ports of this test's own ranks change nothing."""

import contextlib
import random
import socket
import unittest

from support import tool
from support.ranks import LARGE, Job, all_do, exercise, on_each_link

TLS_RECORD = b"\x16\x03\x01"
QUIC_INITIAL = b"\xc0\x00\x00\x00\x01\x08"


def pester(port, link, still_open):
    noise = random.Random(1).randbytes
    address = ("127.0.0.1", port)
    greetings = [
        b"",
        b"GET / HTTP/1.1\r\n\r\n",
        TLS_RECORD + b"\x02\x00\x01",
        TLS_RECORD + b"\x02\x00" + noise(512),
        TLS_RECORD + b"\xff\xff" + noise(4000),
        noise(4000),
    ]
    for greeting in greetings if link["links"] != "quic" else []:
        with socket.create_connection(address, tool.DEADLINE) as brief:
            brief.sendall(greeting)
        still_open.enter_context(socket.create_connection(address, tool.DEADLINE)).sendall(greeting)
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        for length in (0, 1, 20, 1200, 9000):
            for start in (b"", b"\x40", QUIC_INITIAL, b"\xc0\xde\xad\xbe\xef\x08"):
                sender.sendto(start + noise(length), address)


class Strangers(unittest.TestCase):
    @on_each_link
    def test_during_and_after_formation(self, link):
        with contextlib.ExitStack() as still_open, Job(3, **link) as job:
            ports = [job.port, job.reserve_port()]
            seed, guest = job.start(0), job.start(1, port=ports[1])
            # A refusal from each shows that it listens.
            job.start(2, job="other").fails("CONFIG", "the seed is of job")
            job.start(2, seed=f"127.0.0.1:{ports[1]}").fails("CONFIG", "is not a seed")

            for port in ports:
                pester(port, link, still_open)
            ranks = job.form(seed, guest)

            all_do(ranks[:2], f"start allreduce {LARGE}")
            for port in ports:
                pester(port, link, still_open)
                stranger = job.start(2, seed=f"127.0.0.1:{port}", key="not the key of this job")
                stranger.fails("AUTH", "its key differs", 0)
            ranks[2].do(f"start allreduce {LARGE}")
            all_do(ranks, "wait")
            exercise(ranks)

    def test_a_crowd_of_silent_callers_keeps_no_rank_out(self):
        with contextlib.ExitStack() as still_open, Job(3, links="tcp") as job:
            seed, guest = job.start(0), job.seat(1)
            for _ in range(500):
                caller = socket.create_connection(("127.0.0.1", job.port), tool.DEADLINE)
                still_open.enter_context(caller)
            exercise(job.form(seed, guest))


if __name__ == "__main__":
    unittest.main()
