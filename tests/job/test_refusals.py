"""Bad input at formation gets an error that names its cause, and harms nobody else."""

import re
import socket
import unittest

from support.ranks import SMALL, Job, all_do, first_to_answer, has_quic, on_each_link


def check_forms(job, *present):
    all_do(job.form(*present), f"allreduce {SMALL}")


class Callers(unittest.TestCase):
    @on_each_link
    def test_wrong_key(self, link):
        with Job(3, **link) as job:
            seed = job.start(0)
            job.start(1, key="not the key of this job").fails(
                "AUTH", f"^cannot join {job.seed}: its key differs .*COVEY_KEY.*covey key show", 0
            )
            seed.logs("refused a connection from .*: its key differs")
            check_forms(job, seed)

    @on_each_link
    def test_rank_claimed_twice(self, link):
        with Job(3, **link) as job:
            seed = job.start(0)
            second, first = first_to_answer(job.start(1), job.start(1))
            pids = f"by pid {first.process.pid} on .*, and then by pid {second.process.pid} on"
            second.fails("CONFIG", f"rank 1 is claimed twice: {pids}", 1)
            check_forms(job, seed, first)

    @on_each_link
    def test_rank_claimed_again_after_formation(self, link):
        with Job(3, **link) as job:
            ranks = job.form()
            late = job.start(2)
            late.fails("CONFIG", f"has already formed.* {late.name} is claimed twice", 2)
            all_do(ranks, f"allreduce {SMALL}")

    @on_each_link
    def test_rank_0_claimed_twice(self, link):
        with Job(2, **link) as job:
            second, first = first_to_answer(job.start(0), job.start(0))
            second.fails("CONFIG", f"port {job.port}.* in use")
            check_forms(job, first)

    @on_each_link
    def test_another_jobs_name(self, link):
        with Job(2, job="apples", **link) as job:
            seed, stray = job.start(0), job.start(1, job="pears")
            stray.fails("CONFIG", f'{stray.name} is of job "pears", but the seed .* "apples"')
            check_forms(job, seed)

    def test_a_seed_setting_that_points_at_another_rank(self):
        with Job(3) as job:
            port = job.reserve_port()
            guest = job.start(1, port=port)
            stray = job.start(2, seed=f"127.0.0.1:{port}")
            stray.fails("CONFIG", f"{guest.name} listens there, and is not a seed")
            check_forms(job, guest)


class Disagreements(unittest.TestCase):
    @on_each_link
    def test_size(self, link):
        with Job(3, **link) as job:
            seed, guest, odd = job.start(0), job.seat(1), job.start(2, size=4)
            for rank in (seed, guest, odd):
                rank.fails("CONFIG", f"on `size`: {odd.name} has 4, {seed.name} has 3", 2)

    def test_settings_that_steer_algorithms(self):
        for name, value in (("segment", "64KiB"), ("algorithm", "allreduce:ring")):
            with self.subTest(name), Job(2) as job:
                seed, odd = job.start(0), job.start(1, **{name: value})
                for rank in (seed, odd):
                    rank.fails("CONFIG", f"disagree on `{name}`: {odd.name}", 1)

    def test_links_that_leave_no_way(self):
        pairs = [("shm", "tcp", 0), ("tcp", "shm", 1)]
        if has_quic():
            pairs += [("tcp", "quic", 1), ("quic", "tcp", 1)]
        for *links, blamed in pairs:
            with self.subTest(links), Job(2) as job:
                ranks = [job.start(number, links=links[number]) for number in (0, 1)]
                for rank in ranks:
                    rank.fails("CONFIG", f"`links` of {ranks[blamed].name} leave no", blamed)


class OwnSettings(unittest.TestCase):
    def test_bad_settings(self):
        cases = [
            ({"key": "too short"}, "COVEY_KEY.* 16 "),
            ({"key_file": "/nonexistent/key"}, "/nonexistent/key"),
            ({"timeout": "soon"}, '"soon" for the setting timeout .from COVEY_TIMEOUT.'),
            ({"links": "pigeon"}, '"pigeon" for the setting links'),
            ({"seed": "127.0.0.1"}, "for the setting seed"),
            ({"algorithm": "allreduce:guess"}, "guess"),
            ({"rank": 2}, "rank is 2, but size is 2"),
            ({"size": "2:4"}, "size is a range, so ranks are assigned"),
            ({"size": "4:2"}, "for the setting size.* a range"),
            ({"seed": "127.0.0.1:1,127.0.0.1:2"}, "seed is a list, so ranks are assigned"),
            ({"min_size": 3}, "size allows 2 ranks, but min_size is 3"),
            ({"size": None}, r"size \(COVEY_SIZE\) is missing"),
            ({"seed": None}, r"seed \(COVEY_SEED\) is missing"),
        ]
        for settings, pattern in cases:
            with self.subTest(settings), Job(2) as job:
                job.start(1, **settings).fails("CONFIG", pattern)

    def test_an_unknown_variable_is_a_warning(self):
        with Job(2, timout="1ms") as job:
            for rank in job.form():
                rank.logs("COVEY_TIMOUT is not a setting.* the nearest is COVEY_TIMEOUT")

    def test_a_healthy_job_logs_nothing(self):
        with Job(7) as job:
            check_forms(job)
        said = [line for rank in job.processes for line in rank.log if not re.match("= ", line)]
        self.assertEqual(said, [])

    def check_port_in_use(self, kind, protocol):
        for number in (0, 1):
            with self.subTest(rank=number), Job(2) as job, socket.socket(type=kind) as holder:
                port = job.reserve_port() if number else job.port
                holder.bind(("127.0.0.1", port))
                if kind == socket.SOCK_STREAM:
                    holder.listen()
                rank = job.start(number, port=port if number else None)
                rank.fails("CONFIG", f"{protocol} port {port}.* in use")

    def test_tcp_port_in_use(self):
        self.check_port_in_use(socket.SOCK_STREAM, "TCP")

    def test_udp_port_in_use(self):
        if not has_quic():
            self.skipTest("this build has no QUIC")
        self.check_port_in_use(socket.SOCK_DGRAM, "UDP")


if __name__ == "__main__":
    unittest.main()
