"""Prefixes that give a process a host name or a clock of its own, and names that look like code."""

import sys
import unittest

from support import tool

ODD_JOB = 'a"b\\c},{$(x) %s é'

# What a terminal would obey, a line break, and a byte that is not UTF-8; then as Covey shows it.
ODD_HOST = b'n"1\\\x1b[2J\n\xff%s'
ODD_HOST_SHOWN = 'n"1\\?[2J??%s'


def _checked(*prefix):
    if sys.platform != "linux" or tool.run(*prefix, "true").returncode != 0:
        raise unittest.SkipTest("this machine does not allow such a namespace")
    return prefix


def host_name(name):
    """`name` is bytes."""
    script = f"import os, socket, sys; socket.sethostname({name!r}); "
    script += "os.execvp(sys.argv[1], sys.argv[1:])"
    return _checked("unshare", "-Ur", "--uts", sys.executable, "-ISc", script)


def clock_ahead(seconds):
    return _checked("unshare", "-Ur", "--time", f"--monotonic={seconds}", "--kill-child")
