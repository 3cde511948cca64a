"""The `covey` command: this process becomes the program that the package holds."""

import os
import signal
import sys

from ._paths import TOOL


def main() -> None:
    # Python ignores these, and the ranks that the tool starts would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(TOOL, [str(TOOL), *sys.argv[1:]])


if __name__ == "__main__":
    main()
