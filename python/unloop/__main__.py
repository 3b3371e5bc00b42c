"""The `unloop` command."""

import signal
import sys

from . import _native


def main() -> None:
    # A run survives being killed at any point, so Ctrl-C need not wait for the interpreter.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(_native.main(["unloop", *sys.argv[1:]]))


if __name__ == "__main__":
    main()
