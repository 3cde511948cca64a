"""Processes that all get one command line, with no rank in it."""

import re

from support import tool
from support.ranks import Job, all_do

# The tests' `seed_wait`. Where a seed must hear of a running job within it, they use BRIEF.
TERM = "1s" if tool.SANITIZE else "400ms"


class Fleet(Job):
    """`seeds` is how many to list, all on 127.0.0.1."""

    program = "founding_rank"

    def __init__(self, size, seeds=1, **settings):
        super().__init__(size, **{"seed_wait": TERM, "log": "info", **settings})
        self.ports = [self.port, *(self.reserve_port() for _ in range(seeds - 1))]
        if "seed" not in settings:
            self.settings["seed"] = ",".join(f"127.0.0.1:{port}" for port in self.ports)

    def add(self, count, prefix=(), **settings):
        return [self.start(None, prefix, **settings) for _ in range(count)]

    def lone_seed(self, port=None, prefix=(), **settings):
        """Starts `covey seed`, and returns its process once it listens."""
        port = port or self.port
        env = {f"COVEY_{k.upper()}": v for k, v in {**self.settings, **settings}.items()}
        command = (*prefix, tool.COVEY, "seed", "--port", port)
        process = self._cleanup.enter_context(tool.start(*command, env=env))
        said = process.stdout.readline()
        assert said == f"listening on port {port}\n", said + process.stderr.read()
        return process


def found(ranks):
    """Checks that these and no others became one job, and returns them in order."""
    for rank in ranks:
        number, size = map(int, re.fullmatch(r"rank (\d+) of (\d+)", rank.succeeds()).groups())
        rank.number = number
        rank.check(size == len(ranks), f"is in a job of {size}, not of {len(ranks)}")
    ranks = sorted(ranks, key=lambda rank: rank.number)
    ranks[0].check([rank.number for rank in ranks] == list(range(len(ranks))), "ranks repeat")
    all_do(ranks, "sum")
    return ranks


def admit(members, latecomers):
    """Checks that the latecomers join the members' job, and returns all of them."""
    everyone = members + latecomers
    for rank in everyone:
        rank.tell(f"grow {len(everyone)}", "sum")
    for rank in latecomers:
        place = rank.succeeds()
        rank.check(place.endswith("joined"), f"founded a job, as {place}")
    for rank in everyone * 2:
        rank.succeeds()
    return everyone


def close(ranks):
    for rank in ranks:
        rank.process.stdin.close()
    for rank in ranks:
        rank.check_end()
