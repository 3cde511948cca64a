"""A rank that does what loop.c does, through the Python package: `numpy_loop.py SECONDS BYTES...`.

It also times how long Ctrl-C takes to end a call that is stuck.
"""

from __future__ import annotations

import itertools
import os
import signal
import statistics
import sys
import threading
import time

import covey
import numpy

BATCHES = 5
INTERRUPTS = 10


def slowest(world: covey.Comm, seconds: float) -> float:
    figure = numpy.array([seconds])
    world.allreduce(figure, op=covey.Op.MAX)
    return float(figure[0])


def time_allreduce(world: covey.Comm, nbytes: int, seconds: float) -> float:
    ramp = numpy.arange(nbytes // 4, dtype="float32") % 1000
    send, recv = ramp + world.rank, numpy.empty_like(ramp)

    def batch(calls: int) -> float:
        world.barrier()
        began = time.perf_counter()
        for _ in itertools.repeat(None, calls):  # as in timeit: range makes an object a turn
            world.allreduce(send, recv)
        return slowest(world, time.perf_counter() - began) / calls

    calls = int(seconds / min(batch(20) for _ in range(BATCHES))) + 1
    recv.fill(-1)
    result = statistics.median(batch(calls) for _ in range(BATCHES))
    if not numpy.array_equal(recv, ramp * world.size + sum(range(world.size))):
        sys.exit(f"the sum of {nbytes} bytes is wrong")
    return result


def time_interrupt(world: covey.Comm, delay: float) -> float:
    sent = []

    def press() -> None:
        sent.append(time.perf_counter())
        os.kill(os.getpid(), signal.SIGINT)

    threading.Timer(delay, press).start()
    try:
        world.recv(None, world.rank)
    except KeyboardInterrupt:
        return time.perf_counter() - sent[0]
    sys.exit("a message came from nowhere")


def main() -> None:
    seconds, *sizes = sys.argv[1:]
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with covey.init() as world:
        figures = {f"allreduce:{n}": time_allreduce(world, int(n), float(seconds)) for n in sizes}
        delays = (0.02 + 0.003 * step for step in range(INTERRUPTS))
        figures["interrupt"] = slowest(world, max(time_interrupt(world, d) for d in delays))
        if world.rank == 0:
            print("link", world.link_name(1))
            for name, value in figures.items():
                print("result", name, value)


if __name__ == "__main__":
    main()
