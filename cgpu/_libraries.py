"""Finds cuBLAS and cuSPARSE. The extension calls this from the thread that starts CUDA."""

import os

_REMEDY = 'install it with: pip install "cgpu[vendor]"'


def find(name: str) -> bytes:
    """Load the library and what it depends on, and return its path."""
    try:
        from cuda.pathfinder import DynamicLibNotFoundError, load_nvidia_dynamic_lib
    except ImportError as error:
        raise RuntimeError(f"{name} is needed, and cuda-pathfinder finds it; {_REMEDY}") from error
    try:
        path = load_nvidia_dynamic_lib(name).abs_path
    except DynamicLibNotFoundError as error:
        raise RuntimeError(f"{name} is needed and was not found; {_REMEDY}") from error
    return os.fsencode(path or name)
