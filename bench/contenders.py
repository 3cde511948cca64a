"""How each library is fetched, built and started, and the settings that it gets."""

from __future__ import annotations

import contextlib
import json
import os
import re
import secrets
import shlex
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from network import Pair, free_port
from processes import RunError, run, say, started

SOURCES = Path(__file__).resolve().parent
RUN_SECONDS = 120
INSTALL_SECONDS = 900

# Other COVEY_ variables are passed on, so that a setting's effect can be measured.
OVERRIDDEN = {
    f"COVEY_{name}"
    for name in ("SEED", "SIZE", "RANK", "PORT", "ADVERTISE", "KEY", "KEY_FILE", "LINKS", "ENCRYPT")
}

Figures = dict[str, float]


class UnavailableError(Exception):
    """A peer cannot be had on this machine."""


def cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "covey"


def parse_figures(output: str) -> Figures:
    found = re.findall(r"^(?:\[\d+\] )?result (\S+) (\S+)$", output, re.MULTILINE)
    if not found:
        raise RunError(f"the loop printed no result: {output!r}")
    return {name: float(value) for name, value in found}


@dataclass(frozen=True)
class Link:
    """One way for Covey to carry data."""

    label: str
    name: str  # what covey_link_name must say
    settings: Mapping[str, str] = field(default_factory=dict)


SHM = Link("shm", "shm")
TCP_CLEAR = Link("tcp", "tcp", {"COVEY_LINKS": "tcp", "COVEY_ENCRYPT": "off"})
TCP_TLS = Link("tcp+tls", "tcp", {"COVEY_LINKS": "tcp"})
QUIC = Link("quic", "quic", {"COVEY_LINKS": "quic"})


class Covey:
    def __init__(self, build: Path):
        self.build = build
        self._tool = str(build / "bin" / "covey")
        self._programs = build / "bench"
        self._environment = {k: v for k, v in os.environ.items() if k not in OVERRIDDEN}
        self.settings = {k: v for k, v in self._environment.items() if k.startswith("COVEY_")}
        # A key of its own, so that the user's key file is neither read nor made.
        self._environment["COVEY_KEY"] = secrets.token_hex(32)
        options = (build / "CMakeCache.txt").read_text()
        self._has_quic = "COVEY_QUIC:BOOL=ON" in options and "NGTCP2_FOUND:INTERNAL=1" in options

    def run(self, link: Link, ranks: int, arguments: Sequence[str]) -> Figures:
        return self.run_built(link, ranks, "bench_loop", arguments)

    def run_built(self, link: Link, ranks: int, name: str, arguments: Sequence[str]) -> Figures:
        return self.run_program(link, ranks, [str(self._programs / name), *arguments])

    def program(self, name: str) -> str:
        return str(self._programs / name)

    def run_program(
        self, link: Link, ranks: int, program: Sequence[str], options: Sequence[str] = ()
    ) -> Figures:
        command = [self._tool, "run", "-n", str(ranks), *options, "--", *program]
        return self._figures(link, run(command, RUN_SECONDS, self._environment_for(link)))

    def run_across(self, link: Link, pair: Pair, program: str, arguments: Sequence[str]) -> Figures:
        command = [str(self._programs / program), *arguments]
        seed = f"{pair.sender.address}:{free_port()}"
        job = self._environment_for(link) | {"COVEY_SEED": seed, "COVEY_SIZE": "2"}

        with contextlib.ExitStack() as ranks:
            sender, receiver = (
                ranks.enter_context(
                    started([*host.enter, *command], job | {"COVEY_RANK": str(rank)})
                )
                for rank, host in enumerate((pair.sender, pair.receiver))
            )
            receiver.finish(RUN_SECONDS)
            return self._figures(link, sender.finish(RUN_SECONDS))

    def _environment_for(self, link: Link) -> dict[str, str]:
        if link is QUIC and not self._has_quic:
            raise UnavailableError("This build of Covey has no QUIC.")
        return {**self._environment, **link.settings}

    @staticmethod
    def _figures(link: Link, output: str) -> Figures:
        used = re.findall(r"^(?:\[\d+\] )?link (\S+)$", output, re.MULTILINE)
        if used != [link.name]:
            raise RunError(f"Covey was to use {link.name}, but reported {used}")
        return parse_figures(output)


def install(package: str) -> Path:
    """The package's own conda environment, which is made if need be."""
    # Not under build/: conda's packages cannot live in a path with spaces.
    prefix = cache_folder() / "peers" / package
    complete = prefix / ".complete"
    if complete.exists():
        return prefix

    tool = next(filter(shutil.which, ("micromamba", "mamba", "conda")), None)
    if tool is None:
        raise UnavailableError(
            "Open MPI and MPICH come from conda-forge, which takes micromamba, mamba or conda, "
            "and none is on the path. Miniforge (https://github.com/conda-forge/miniforge) has "
            "the last two, and needs no root; with Homebrew, `brew install micromamba`."
        )
    say(f"installing {package} from conda-forge in {prefix}, with {tool}")
    shutil.rmtree(prefix, ignore_errors=True)
    channel = ["--override-channels", "-c", "conda-forge"]
    run([tool, "create", "-q", "-y", "-p", str(prefix), *channel, package], INSTALL_SECONDS)
    complete.touch()
    return prefix


class Mpi:
    """An MPI from conda-forge, with the loop built against it."""

    def __init__(self, package: str, build: Path):
        prefix = install(package)
        records = [json.loads(p.read_text()) for p in prefix.glob(f"conda-meta/{package}-*.json")]
        self.version = str(next(r["version"] for r in records if r["name"] == package))
        self._launcher = str(prefix / "bin" / "mpiexec")
        self._environment = {**os.environ, "PATH": f"{prefix / 'bin'}:{os.environ['PATH']}"}
        self._prefix = prefix
        self._programs = build / "bench"
        self._loop = self.compile("loop", "trial.c")

    def compile(self, name: str, *more: str) -> str:
        """Links NAME.c and `more` with the adapter, and returns the program."""
        prefix, program = self._prefix, str(self._programs / f"bench_{name}_{self._prefix.name}")
        compiler = shlex.split(os.environ.get("CC") or "cc")
        options = ["-std=c11", "-O2", "-ffp-contract=off", "-D_GNU_SOURCE", f"-I{prefix}/include"]
        sources = [str(SOURCES / file) for file in (f"{name}.c", *more, "adapter_mpi.c")]
        libraries = [f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lmpi"]
        run([*compiler, *options, *sources, *libraries, "-o", program], RUN_SECONDS)
        return program

    def run(self, options: str, ranks: int, arguments: Sequence[str]) -> Figures:
        return self.run_program(options, ranks, [self._loop, *arguments])

    def run_program(self, options: str, ranks: int, program: Sequence[str]) -> Figures:
        command = [self._launcher, *options.split(), "-n", str(ranks), *program]
        return parse_figures(run(command, RUN_SECONDS, self._environment))


OPEN_MPI_DEFAULT = ""
OPEN_MPI_SM = "--mca pml ob1 --mca btl self,sm"
OPEN_MPI_TCP = "--mca pml ob1 --mca btl self,tcp"


def open_mpi_placement(ranks: int, *, pinned: bool) -> str:
    """Ranks spin while each has a CPU, and otherwise yield."""
    return (
        "--allow-run-as-root --oversubscribe --mca btl_tcp_if_include lo "
        f"--bind-to {'core:overload-allowed' if pinned else 'none'} "
        f"--mca mpi_yield_when_idle {int(ranks > cores())}"
    )


def mpich_placement(ranks: int) -> str:
    return "-bind-to core" if ranks <= cores() else ""


class Peers:
    """The other libraries, each fetched when it is first wanted."""

    def __init__(self, build: Path, *, enabled: bool):
        self._build = build
        self.enabled = enabled
        self._mpis: dict[str, Mpi] = {}

    def versions(self) -> dict[str, str]:
        return {package: mpi.version for package, mpi in self._mpis.items()}

    def mpi(self, package: str) -> Mpi:
        self.require_enabled()
        if package not in self._mpis:
            self._mpis[package] = Mpi(package, self._build)
        return self._mpis[package]

    def iperf3(self, pair: Pair, seconds: int) -> float:
        """Bits per second that one TCP connection delivers."""
        self.require_enabled()
        if not shutil.which("iperf3"):
            raise UnavailableError("iperf3 is not installed.")
        address = pair.receiver.address
        iperf3 = ["iperf3", "-p", str(free_port())]
        serve = [*pair.receiver.enter, *iperf3, "-s", "-1", "-B", address, "--forceflush"]
        send = [*pair.sender.enter, *iperf3, "-c", address, "-t", str(seconds), "--json"]
        with started(serve) as server:
            server.await_output("listening", RUN_SECONDS)
            output = run(send, RUN_SECONDS)
        try:
            return float(json.loads(output)["end"]["sum_received"]["bits_per_second"])
        except (ValueError, KeyError):
            raise RunError(f"iperf3 gave no rate: {output[-300:]}") from None

    def require_enabled(self) -> None:
        if not self.enabled:
            raise UnavailableError("Peers were left out with --covey-only.")
