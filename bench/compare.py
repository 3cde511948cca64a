"""Runs one timing loop on Covey and its peers, and judges Covey against its targets.

Times are for a checked call on float32, out of place, on the slowest rank: the median over rounds
in which the libraries take turns. `speed` is how many times as fast as the fastest rival Covey was.
The exit status is 1 if a run failed or gave a wrong result; a missed target leaves it 0.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import platform
import re
import signal
import sys
import textwrap
from pathlib import Path

import plot
import report
from contenders import SOURCES, Covey, Peers, cores
from scenarios import OPERATIONS, SCENARIOS, Bench
from sizes import GIB, KIB, MIB

TARGETS = "shm2 shm4 shm8 tcp tcp4 ops2 variants huge cliffs overlap quic floors"

SCENARIO_HELP = f"""scenarios (default: all):
  targets           {TARGETS}
  shm2, shm4, shm8  allreduce in shared memory with that many ranks; on 2, from covey_alloc too
  ops2, ops4        each other operation in shared memory with that many ranks
  tcp               allreduce over loopback: TCP in the clear, TCP with TLS, and QUIC
  tcp4              the first of those on 4 ranks; both are against Open MPI and Gloo
  variants          bf16, f16 and in place, against f32 out of place
  huge              the time per byte at ten times the largest size (needs 3 GiB)
  cliffs            a fine sweep of sizes in shared memory and on TCP, for steps in the time
  floors            memcpy, the cipher, and iperf3 over loopback
  quic              QUIC one way between two network namespaces, against iperf3's TCP
  urgent            a small message's round trip during a 1 GiB transfer at 1 Gbit/s (needs root)
  topk              an allreduce with top-k against the plain one, on that link (needs root)
  overlap           how much of an allreduce on that link a computation hides (needs root)
  shaped            a 64 MiB allreduce on that link against iperf3, and on two such (needs root)
  rough             the same with 1% loss, and with a 40 ms round trip, against Gloo (needs root)
  failover          how long an allreduce stalls when one of two paths goes dark (needs root)
  start             64 processes launch, form, reduce and exit, against mpirun
  recovery          from a SIGKILL to a good allreduce, against Open MPI's ULFM; the pause for a
                    join; an idle resize
  memory            what a 1 GiB allreduce adds to a rank on each link (needs 4 GiB), and how
                    each collective's memory grows with its message
  staged            how well copies to and from a device overlap an allreduce (needs no GPU)
  idle              an idle rank's CPU use on each link
  numpy             what the Python package adds to a call, and how soon Ctrl-C ends one
  torch2, torch4    allreduce and a DDP step through torch.distributed, against Gloo
  mlx               an MLX program on Covey, and on MLX's own ring

operations (default: all):
{textwrap.fill(", ".join(OPERATIONS), 90, initial_indent="  ", subsequent_indent="  ")}
"""


def parse_scenario(text: str) -> list[str]:
    if text != "targets" and text not in SCENARIOS:
        raise argparse.ArgumentTypeError(f"{text!r} is not one of targets, {', '.join(SCENARIOS)}")
    return (TARGETS if text == "targets" else text).split()


def parse_operations(text: str) -> list[str]:
    names = text.split(",")
    for name in names:
        if name not in OPERATIONS:
            raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(OPERATIONS)}")
    return list(dict.fromkeys(names))


def parse_sizes(text: str) -> list[int]:
    sizes = set()
    for word in text.split(","):
        match = re.fullmatch(r"([0-9]+)(?:([KMG])(?:IB)?|B)?", word.strip().upper())
        size = int(match[1]) * {None: 1, "K": KIB, "M": MIB, "G": GIB}[match[2]] if match else 0
        if size % 4 or not 0 < size <= GIB:
            raise argparse.ArgumentTypeError(f"{word!r} is not a multiple of 4 bytes, up to 1G")
        sizes.add(size)
    return sorted(sizes)


def parse_rounds(text: str) -> int:
    if not re.fullmatch(r"[1-9][0-9]*", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def parse_output(text: str) -> Path:
    """Checked now, so that no measurement is lost to it."""
    path = Path(os.environ.get("CALLED_FROM", "")) / text
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise argparse.ArgumentTypeError(f"cannot write {text!r}")
    return path


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./dev bench",
        description=__doc__,
        epilog=SCENARIO_HELP,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("scenarios", nargs="*", type=parse_scenario, metavar="SCENARIO", help="see below")
    add("--sizes", type=parse_sizes, help="default: 8,1K,16K,256K,4M,64M")
    add("--ops", type=parse_operations, help="for ops2, ops4 and memory")
    add("--times", action="store_true", help="in ops2, ops4 and cliffs, print every time too")
    add("--rounds", type=parse_rounds, default=5, help="default: 5")
    add("--covey-only", action="store_true", help="neither fetch nor run the peers")
    add("--json", action="store_true", help="print one JSON object, with every sample")
    add("--save", type=parse_output, metavar="FILE", help="write that object, after each table")
    add("--plot", type=parse_output, metavar="FILE", help="draw an SVG; see also bench/plot.py")
    add("--build", type=Path, default=SOURCES.parent / "build", help=argparse.SUPPRESS)
    add("--check-arguments", action="store_true", help=argparse.SUPPRESS)
    return parser.parse_intermixed_args()


def describe_machine() -> str:
    processor = platform.machine()
    with contextlib.suppress(OSError):
        if model := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()):
            processor = model[1]
    return f"{processor}, {cores()} CPUs, {platform.system()} {platform.release()}"


def main() -> int:
    arguments = parse_arguments()
    if arguments.check_arguments:
        return 0
    covey = Covey(arguments.build)
    peers = Peers(arguments.build, enabled=not arguments.covey_only)
    bench = Bench(covey, peers, arguments.sizes, arguments.ops, arguments.rounds)

    machine = describe_machine()
    tables: list[report.Table] = []

    def results() -> dict[str, object]:
        context = {"machine": machine, "peers": peers.versions(), "settings": covey.settings}
        return {**context, "rounds": arguments.rounds, "tables": list(map(report.as_json, tables))}

    times = arguments.times or arguments.covey_only
    for name in dict.fromkeys(n for names in arguments.scenarios or [SCENARIOS] for n in names):
        for measure in SCENARIOS[name]:
            tables.append(measure(bench))
            if not arguments.json:
                print(f"\n{report.as_text(tables[-1], times=times)}\n", flush=True)
            if arguments.save:
                arguments.save.write_text(json.dumps(results(), indent=2))
            if arguments.plot:
                arguments.plot.write_text(plot.draw([results()]))

    if arguments.json:
        print(json.dumps(results(), indent=2))
    else:
        facts = [machine, *(f"{name} {version}" for name, version in peers.versions().items())]
        facts += [f"{name}={value}" for name, value in covey.settings.items()]
        print(f"{'; '.join(facts)}; rounds: {arguments.rounds}.\n{report.summary(tables)}")
    return 1 if any(table.failures for table in tables) else 0


if __name__ == "__main__":
    # Unwinding ends the children and removes the namespaces.
    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(signal_number, lambda number, _frame: sys.exit(128 + number))
    sys.exit(main())
