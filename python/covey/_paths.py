"""The native files that the package holds."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
TOOL = _PACKAGE / "bin" / "covey"


def mpi_library() -> str:
    """The path to put in MLX_MPI_LIBNAME, so that MLX runs on Covey."""
    return str(_PACKAGE / "lib" / "libcovey_mpi.so")
