"""The `gatherkit` command."""

import signal
import sys

from gatherkit import _native

# With -m alone, a file in the current folder could be imported in place of the package.
PROGRAM = [sys.executable, __file__]


def main() -> int:
    """Runs the command that the process's arguments name, and returns its exit status."""
    # Python's own handler would wait for the command to end.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.main(PROGRAM, sys.argv[1:])


if __name__ == "__main__":
    sys.exit(main())
