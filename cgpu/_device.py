"""The ``device`` argument."""

import os
from numbers import Integral

_DEFAULT_CARD = -1


def parse_device(device: object) -> tuple[str, int]:
    """Return "auto", "cpu" or "cuda", and the card's number."""
    name = "device"
    if device is None or (isinstance(device, str) and device == "auto"):
        name, device = "CGPU_DEVICE", os.environ.get("CGPU_DEVICE") or "auto"
    if isinstance(device, Integral) and not isinstance(device, bool):
        device = f"cuda:{device}"
    if isinstance(device, str):
        if device in ("auto", "cpu", "cuda"):
            return device, _DEFAULT_CARD
        kind, _, number = device.partition(":")
        if kind == "cuda" and number.isdecimal() and len(number) < 10:
            return kind, int(number)
    raise (ValueError if isinstance(device, str) else TypeError)(
        f'{name} must be "auto", "cpu", "cuda" or "cuda:N", not {device!r}'
    )
