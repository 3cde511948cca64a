"""MLX's Linux build, and one MLX program on its own ring and on Covey."""

from __future__ import annotations

import contextlib
import json
import os
import secrets
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from contenders import INSTALL_SECONDS, OVERRIDDEN, RUN_SECONDS, SOURCES, Figures, parse_figures
from network import free_port
from processes import run, say, started

RANKS = 2
TYPES = ("float32", "bfloat16")


def install() -> Path:
    """The Python of a virtual environment that has MLX, which is made if need be."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "covey" / "mlx"
    python, complete = folder / "bin" / "python", folder / ".complete"
    if not complete.exists():
        say(f"installing MLX in {folder}")
        package = "mlx" if sys.platform == "darwin" else "mlx[cpu]"
        run([sys.executable, "-m", "venv", str(folder)], INSTALL_SECONDS)
        run([str(python), "-m", "pip", "install", "-q", package], INSTALL_SECONDS)
        complete.touch()
    return python


def measure(build: Path, backend: str, settings: dict[str, str], sizes: Sequence[int]) -> Figures:
    """Either back end's ranks get what mlx.launch would set, without its polling for output."""
    command = [str(install()), str(SOURCES / "mlx_loop.py"), backend, *map(str, sizes)]
    with contextlib.ExitStack() as cleanup:
        hostfile = cleanup.enter_context(tempfile.NamedTemporaryFile("w"))
        json.dump([[f"127.0.0.1:{free_port()}"] for _ in range(RANKS)], hostfile)
        hostfile.flush()
        job = {name: value for name, value in os.environ.items() if name not in OVERRIDDEN} | {
            "MLX_HOSTFILE": hostfile.name,
            "MLX_MPI_LIBNAME": str(build / "lib" / "libcovey_mpi.so"),
            "COVEY_KEY": secrets.token_hex(32),
            **settings,
        }
        ranks = [
            cleanup.enter_context(started(command, job | {"MLX_RANK": str(rank)}))
            for rank in range(RANKS)
        ]
        return parse_figures("".join(rank.finish(RUN_SECONDS) for rank in ranks))
