"""Callers from another host that lack the key or a certificate get nowhere, and change nothing."""

import contextlib
import json
import random
import socket

from job.test_strangers import QUIC_INITIAL, TLS_RECORD
from security.test_certificates import WithFiles
from security.test_secrets import check_keyless_seed

from support import hosts, tool
from support.ranks import LARGE, Job, all_do, exercise, has_quic

HERE = "192.0.2.254"


@contextlib.contextmanager
def joined_network(count):
    """Hosts that the test's own sockets reach, from the address HERE on their bridge."""
    with hosts.network(count) as lan:
        (cable,) = json.loads(tool.run("ip", "-j", "link", "show", lan[0].cable).stdout)
        place = (f"{HERE}/24", "dev", cable["master"])
        tool.run("ip", "address", "add", *place).check_returncode()
        try:
            yield lan
        finally:
            tool.run("ip", "address", "delete", *place).check_returncode()


def links():
    return ["tcp", "quic"] if has_quic() else ["tcp"]


def pester(address, link, still_open):
    noise = random.Random(1).randbytes
    if link == "quic":
        with socket.socket(type=socket.SOCK_DGRAM) as sender:
            for datagram in (b"", noise(1200), QUIC_INITIAL + noise(1200)):
                sender.sendto(datagram, address)
        return
    socket.create_connection(address, tool.DEADLINE).close()
    for greeting in (b"", noise(4000), TLS_RECORD + b"\x02\x00" + noise(512)):
        still_open.enter_context(socket.create_connection(address, tool.DEADLINE)).sendall(greeting)


class Strangers(WithFiles):
    def test_during_and_after_formation(self):
        for link in links():
            with self.subTest(link), joined_network(4) as lan:
                self.check_unaffected(lan, link)

    def check_unaffected(self, lan, link):
        with contextlib.ExitStack() as still_open, Job(3, lan[0].name, links=link) as job:

            def intrude():
                for host in lan[:2]:
                    seed = f"{host.name}:{job.port}"
                    stranger = job.start(2, lan[3].prefix, seed=seed, key="not the key of this job")
                    stranger.fails("AUTH", "its key differs", 0)  # So it is listening.
                    pester((host.address, job.port), link, still_open)

            early = hosts.place(job, lan[:2], port=job.port)
            intrude()
            ranks = job.form(*early, job.start(2, lan[2].prefix))
            all_do(early, f"start allreduce {LARGE}")
            intrude()
            ranks[2].do(f"start allreduce {LARGE}")
            all_do(ranks, "wait")
            exercise(ranks)

    def test_a_seed_that_lacks_the_key_never_receives_it(self):
        with joined_network(2) as (seed, guest):
            check_keyless_seed(self, HERE, seed.address, seed.prefix, guest.prefix)

    def test_both_ends_must_show_a_certificate_that_the_other_trusts(self):
        second, outsider = self.issue("b"), self.outsider()
        both = self.save("both.pem", self.member.read_text() + outsider.read_text())
        for link in links():
            with (
                self.subTest(link),
                hosts.network(2) as lan,
                Job(2, lan[0].name, links=link) as job,
            ):
                seed = job.start(0, lan[0].prefix, cert_file=self.member)
                for trusted, complaint in ((None, "not from a CA"), (both, "does not accept")):
                    stranger = job.start(1, lan[1].prefix, cert_file=outsider, ca_file=trusted)
                    stranger.fails("AUTH", complaint, 0)
                exercise(job.form(seed, job.start(1, lan[1].prefix, cert_file=second)))
                self.assertEqual(seed.do("link 1"), link)


if __name__ == "__main__":
    hosts.main()
