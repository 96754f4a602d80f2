"""Runs the command line as `python -m rtcbuild`."""

import sys

from rtcbuild.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
