"""Paths, a clean environment and deadlines for tests that start the tool or other programs."""

import contextlib
import os
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("TEST_BUILD", ROOT / "build")).resolve()
COVEY = BUILD / "bin" / "covey"
SANITIZE = os.environ.get("TEST_SANITIZE", "")

# Seconds. It only turns a hang into a failure, so it is far above what a loaded machine needs.
DEADLINE = 60

_config_home = tempfile.TemporaryDirectory(prefix="covey-test-")


def program(name):
    """The path of the program built from tests/programs/NAME.c."""
    return BUILD / "tests" / "bin" / name


def environment(**variables):
    """No COVEY_ variables, and this process's own XDG_CONFIG_HOME; then `variables`.

    A value of None unsets.
    """
    clean = {name: value for name, value in os.environ.items() if not name.startswith("COVEY_")}
    merged = {**clean, "XDG_CONFIG_HOME": _config_home.name, **variables}
    return {name: str(value) for name, value in merged.items() if value is not None}


@contextlib.contextmanager
def start(*command, env=None, **options):
    """Yields a Popen with text pipes for output, and kills it at the end if it still runs.

    `env` holds changes to the clean environment; `options` go to Popen.
    """
    defaults = {
        "stdin": subprocess.DEVNULL,
        "stdout": subprocess.PIPE,
        "stderr": subprocess.PIPE,
        "text": True,
    }
    words = [str(word) for word in command]
    with subprocess.Popen(words, env=environment(**(env or {})), **defaults | options) as process:
        try:
            yield process
        finally:
            process.kill()


def finish(process, input=None, deadline=DEADLINE):
    """Waits for a started process, and returns its CompletedProcess."""
    stdout, stderr = process.communicate(input, timeout=deadline)
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def run(*command, input=None, deadline=DEADLINE, **options):
    """Runs a command to its end; takes what `start` takes."""
    if input is not None:
        options["stdin"] = subprocess.PIPE
    with start(*command, **options) as process:
        return finish(process, input, deadline)


def covey(*arguments, **options):
    """Runs the tool to its end; takes what `run` takes."""
    return run(COVEY, *arguments, **options)
