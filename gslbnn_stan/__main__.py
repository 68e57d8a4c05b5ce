"""Entry point of ``python -m gslbnn_stan``."""

import sys

from .cli.main import program

if __name__ == "__main__":
    sys.exit(program())
