"""Runs bench_overtake between two namespaces on a link shaped to 1 Gbit/s. Needs root."""

from __future__ import annotations

import argparse
import contextlib
import os
import secrets
import sys

from network import two_hosts
from processes import RunError, run, started

# The queue is deep enough for a careless sender to miss the target.
SHAPE = "tc qdisc add dev wire root tbf rate 1gbit burst 128k latency 50ms"
SECONDS = 60


def measure(program: str, links: str) -> str:
    with two_hosts() as pair, contextlib.ExitStack() as ranks:
        if pair.note:
            raise RunError("cannot make network namespaces; run as root")
        job = {
            "COVEY_SEED": f"{pair.sender.address}:7420",
            "COVEY_SIZE": "2",
            "COVEY_KEY": secrets.token_hex(16),
            "COVEY_LINKS": links,
        }
        children = []
        for rank, host in enumerate((pair.sender, pair.receiver)):
            run([*host.enter, *SHAPE.split()], 10)
            environment = {**os.environ, **job, "COVEY_RANK": str(rank)}
            children.append(ranks.enter_context(started([*host.enter, program], environment)))
        return "".join(child.finish(SECONDS) for child in children)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default="build/bench/bench_overtake")
    parser.add_argument("--links", default="tcp,quic")
    arguments = parser.parse_args()
    try:
        print(measure(arguments.program, arguments.links), end="")
    except RunError as error:
        sys.exit(f"overtake: {error}")


if __name__ == "__main__":
    main()
