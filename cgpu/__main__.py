"""``python -m cgpu``."""

import sys

from cgpu._cli import main

if __name__ == "__main__":
    sys.exit(main())
