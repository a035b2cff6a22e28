"""Runs clang-tidy on csrc/ with the build's flags: python -m build_support.tidy [FILE ...]"""

import os
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from build_support import host
from build_support.settings import ROOT, Settings
from build_support.toolkit import find_toolkit

CLANG_TIDY = Path(sysconfig.get_path("scripts"), "clang-tidy")
# glibc's complex.h defines these for GCC only.
COMPLEX_MACROS = (
    "-DCMPLX(re, im)=__builtin_complex((double)(re), (double)(im))",
    "-DCMPLXF(re, im)=__builtin_complex((float)(re), (float)(im))",
)


def borrow_openmp_header(folder: Path) -> list[str]:
    """Flags that lend clang-tidy the compiler's omp.h, and none of its other headers."""
    header = subprocess.check_output(["cc", "-print-file-name=include/omp.h"], text=True)
    (folder / "omp.h").symlink_to(header.strip())
    # GCC's omp.h passes this attribute an argument, which Clang rejects.
    return [f"-isystem{folder}", "-D__malloc__(...)=__malloc__"]


def is_clean(source: str, flags: list[str]) -> bool:
    command = [str(CLANG_TIDY), "--quiet", source, "--", *flags]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout + result.stderr, end="", flush=True)
    return result.returncode == 0


def main(files: list[str]) -> int:
    cpu_only = Settings.from_environment().cpu_only
    sources = files or sorted({*host.sources(ROOT, cpu_only=cpu_only), str(host.CUDA_ABSENT)})
    flags = host.language_flags(None if cpu_only else find_toolkit())
    cores = len(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(cores) as pool:
        flags += [*borrow_openmp_header(Path(folder)), *COMPLEX_MACROS]
        verdicts = list(pool.map(lambda source: is_clean(source, flags), sources))
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
