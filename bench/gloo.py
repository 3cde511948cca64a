"""Starts Gloo's ranks, which are gloo_rank.py."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Sequence

import binding
from contenders import RUN_SECONDS, SOURCES, Figures, Peers, cache_folder, parse_figures
from network import Host
from processes import started


def _interpreter() -> str:
    """PyTorch alone will do, so the wheel is built only as the way to install that."""
    stack = cache_folder() / "torch"
    return str(stack / "bin" / "python") if (stack / "complete").exists() else binding.interpreter()


def allreduce(
    peers: Peers, hosts: Sequence[Host], interface: str, seconds: float, sizes: Sequence[int]
) -> Figures:
    """With one rank on each of `hosts`."""
    peers.require_enabled()
    program = [_interpreter(), "-B", str(SOURCES / "gloo_rank.py")]
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": interface}
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as cleanup:
        job = [str(len(hosts)), f"{folder}/store", str(seconds), *map(str, sizes)]
        ranks = [
            cleanup.enter_context(started([*host.enter, *program, str(n), *job], environment))
            for n, host in enumerate(hosts)
        ]
        outputs = [rank.finish(RUN_SECONDS) for rank in ranks]
        return parse_figures(outputs[0])
