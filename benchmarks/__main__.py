"""Run the benchmarks and print the table of ratios. Takes pytest's options; see --help."""

import sys
from pathlib import Path

import pytest

if __name__ == "__main__":
    folder = str(Path(__file__).parent)
    sys.exit(pytest.main([folder, "-q", "--benchmark-quiet", *sys.argv[1:]]))
