"""Builds the stand-in driver and prints the folder to put on LD_LIBRARY_PATH."""

from tests.stand_in import build

print(build())
