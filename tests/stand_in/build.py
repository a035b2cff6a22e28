"""Compiles the stand-in driver when it is stale."""

import contextlib
import functools
import hashlib
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from build_support.settings import INCLUDE_DIRS, ROOT, BuildError
from build_support.toolkit import find_toolkit

SOURCES = Path(__file__).resolve().parent
FLAGS = (
    "-std=c++17",
    "-pthread",
    "-fvisibility=hidden",
    "-fno-strict-aliasing",  # the kernels read vectors sixteen bytes at a time
    "-fcf-protection=none",  # a shadow stack would forbid switching fibers
    "-Wall",
    "-Wno-unknown-pragmas",
)


class Target(NamedTuple):
    library: Path
    host: str  # a file of hosts/
    compiler: list[str]
    linker: list[str]


_CXX = shlex.split(os.environ.get("CXX", "c++"))
LINUX = Target(
    ROOT / "build/stand_in/libcuda.so.1",
    "linux.cpp",
    [*_CXX, "-fPIC"],
    [*_CXX, "-Wl,-soname,libcuda.so.1,-z,defs,-z,now,--no-as-needed", "-ldl"],
)
LINUX_CUDSS = LINUX._replace(
    library=ROOT / "build/stand_in/cudss/libcudss.so.1", linker=[*_CXX, "-Wl,-soname,libcudss.so.1"]
)


def why_unavailable() -> str | None:
    """The reason why the stand-in cannot be had here, if there is one."""
    if sys.platform == "win32":
        return None if "CGPU_PREBUILT" in os.environ else "only .ci/windows installs the stand-in"
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        return "the stand-in driver switches fibers in x86-64 assembly for Linux"
    if not shutil.which(_CXX[0]):
        return "the stand-in driver needs a C++ compiler"
    try:
        find_toolkit()
    except BuildError:
        return "the stand-in driver needs the CUDA headers"
    return None


@functools.cache
def build() -> Path:
    """The folder that holds an up-to-date libcuda.so.1."""
    return build_for(LINUX).parent


def build_for(target: Target) -> Path:
    folder = target.library.parent
    with _locked(folder):
        (folder / "driver_api.h").write_text(_driver_table())
        sources = [*sorted(SOURCES.glob("*.cpp")), SOURCES / "hosts" / target.host]
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            objects = list(pool.map(functools.partial(_compile, target), sources))
        _make(target.library, [*target.linker, "-shared", "-pthread", *map(str, objects)], objects)
    return target.library


@functools.cache
def build_cudss() -> Path:
    """A folder of its own, since most tests must not find it."""
    build()
    return build_cudss_for(LINUX_CUDSS, LINUX).parent


def build_cudss_for(target: Target, driver: Target) -> Path:
    with _locked(target.library.parent):
        inputs = [_compile(target, SOURCES / "cudss/cudss.cpp"), driver.library]
        _make(target.library, [*target.linker, "-shared", *map(str, inputs)], inputs)
    return target.library


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    import fcntl  # Windows imports this module, but builds nothing

    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _driver_table() -> str:
    """The DRIVER_API macro alone, since the rest of its header is C and not C++."""
    header = (ROOT / "csrc/backends/cuda/driver.h").read_text()
    return re.findall(r"#define DRIVER_API(?:.*\\\n)*.*\n", header)[0]


def _compile(target: Target, source: Path) -> Path:
    folders = [SOURCES, target.library.parent, *(ROOT / folder for folder in INCLUDE_DIRS)]
    command = [
        *target.compiler,
        *FLAGS,
        "-O2" if source.stem.endswith(("kernels", "fibers")) else "-O0",  # quicker to build
        *(f"-I{folder}" for folder in folders),
        f"-isystem{find_toolkit().include}",
        str(source),
    ]
    rule = subprocess.check_output([*command, "-MM"], text=True)
    inputs = shlex.split(rule.partition(":")[2].replace("\\\n", " "))
    output = target.library.parent / f"{source.stem}.o"
    _make(output, [*command, "-c"], [Path(name) for name in inputs])
    return output


def _make(target: Path, command: list[str], inputs: list[Path]) -> None:
    """Run the compiler, unless `target` was made by the same command from the same inputs."""
    contents = [repr(command).encode(), *(path.read_bytes() for path in inputs)]
    fingerprint = hashlib.sha256(b"\0".join(contents)).hexdigest()
    record = target.with_suffix(".sha256")
    if target.exists() and record.exists() and record.read_text() == fingerprint:
        return
    record.unlink(missing_ok=True)
    # A running process may have the old one mapped. The name stays, since a DLL records it.
    unfinished = target.parent / "partial" / target.name
    unfinished.parent.mkdir(exist_ok=True)
    subprocess.run([*command, "-o", str(unfinished)], check=True)
    unfinished.replace(target)
    record.write_text(fingerprint)
