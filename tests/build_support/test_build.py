"""The build's decisions, and what the built library links, exports and embeds."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

from build_support import backend, host
from build_support.compilers import find_compilers
from build_support.fatbin import build_fatbins, families
from build_support.settings import ROOT, BuildError, Settings, require_linux
from build_support.toolkit import WHEEL_PREFIX, Toolkit, find_second_toolkit, find_toolkit
from cgpu import _core
from cgpu._diagnostics._fatbin import read_modules
from tests.support.children import run_command

LIBRARY = Path(_core.__file__).parent / "lib/libcgpu.so"
SOURCE = Path("kernels/fill/fill.cu")
FATBIN_MAGIC = (0xBA55ED50).to_bytes(4, "little")
ONE_ARCHITECTURE = Settings(architectures=("90",))

needs_cuda_build = pytest.mark.skipif(
    Settings.from_environment().cpu_only, reason="CGPU_CPU_ONLY=1"
)


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def empty_toolkit(prefix):
    write(prefix, {"bin/nvcc": "", "include/cuda.h": ""})
    return Toolkit(prefix)


@pytest.fixture
def environment(monkeypatch):
    for name in ("CUDA_HOME", "CGPU_CUDA12_HOME", "CGPU_CPU_ONLY", "CGPU_WERROR", "CGPU_ARCHS"):
        monkeypatch.delenv(name, raising=False)
    return monkeypatch


@pytest.fixture
def build_in_tmp(tmp_path):
    try:
        find_toolkit()
    except BuildError as error:
        pytest.skip(str(error))
    return lambda settings: build_fatbins(find_compilers(settings)[:1], settings, tmp_path)


@pytest.fixture
def library():
    with LIBRARY.open("rb") as file:
        yield ELFFile(file)


def test_settings_come_from_the_environment(environment):
    assert Settings.from_environment() == Settings()
    environment.setenv("CGPU_CPU_ONLY", "0")
    environment.setenv("CGPU_WERROR", "1")
    environment.setenv("CGPU_ARCHS", "80, 90")
    assert Settings.from_environment() == Settings(
        cpu_only=False, warnings_are_errors=True, architectures=("80", "90")
    )


@pytest.mark.parametrize(
    ("platform", "advice"), [("win32", r"make dist-windows"), ("darwin", r"only on Linux.*darwin")]
)
def test_other_platforms_stop(platform, advice):
    with pytest.raises(SystemExit, match=advice):
        require_linux(platform)


def test_cuda_home_wins_over_the_wheels(environment, tmp_path):
    wheels = empty_toolkit(tmp_path / "site" / WHEEL_PREFIX)
    home = empty_toolkit(tmp_path / "cuda")
    environment.syspath_prepend(tmp_path / "site")
    assert find_toolkit() == wheels
    environment.setenv("CUDA_HOME", str(home.prefix))
    assert find_toolkit() == home


def test_wrong_cuda_home_is_an_error_even_with_the_wheels(environment, tmp_path):
    empty_toolkit(tmp_path / WHEEL_PREFIX)
    environment.syspath_prepend(tmp_path)
    environment.setenv("CUDA_HOME", str(tmp_path))
    with pytest.raises(BuildError, match=r"CUDA_HOME is .*bin/nvcc does not exist"):
        find_toolkit()


def test_a_conda_environment_serves_as_a_toolkit(environment, tmp_path):
    write(tmp_path, dict.fromkeys(["bin/nvcc", "include/z.h", "targets/x86/include/cuda.h"], ""))
    environment.setenv("CUDA_HOME", str(tmp_path))
    assert find_toolkit().include == tmp_path / "targets/x86/include"


def test_a_wrong_second_toolkit_is_an_error(environment, tmp_path):
    assert find_second_toolkit() is None
    environment.setenv("CGPU_CUDA12_HOME", str(tmp_path))
    with pytest.raises(BuildError, match=r"CGPU_CUDA12_HOME is .*bin/nvcc does not exist"):
        find_second_toolkit()


def test_missing_toolkit_names_every_remedy(environment):
    with environment.context() as patch:
        patch.setattr(sys, "path", [])
        with pytest.raises(BuildError, match=r"pip install 'cuda-toolkit.*CUDA_HOME.*CPU_ONLY=1"):
            find_toolkit()


@pytest.mark.parametrize(("name", "value"), [("CUDA_HOME", "/cuda"), ("CGPU_CPU_ONLY", "1")])
def test_wheels_are_required_only_when_used(environment, name, value):
    assert backend.toolkit_requirements()
    environment.setenv(name, value)
    assert backend.toolkit_requirements() == []


def test_cpu_only_swaps_the_cuda_sources_for_absent(tmp_path):
    cpu, absent, driver = "csrc/cpu/spmv.c", "csrc/cuda/absent.c", "csrc/cuda/start/driver.c"
    write(tmp_path, dict.fromkeys([cpu, absent, driver], ""))
    assert host.library_sources(tmp_path, cpu_only=True) == [cpu, absent]
    assert host.library_sources(tmp_path, cpu_only=False) == [cpu, driver]


def test_kernels_recompile_only_when_their_inputs_change(build_in_tmp, tmp_path):
    def recompiles(settings):
        (tmp_path / fatbin).write_bytes(b"old")
        build_in_tmp(settings)
        return (tmp_path / fatbin).read_bytes().startswith(FATBIN_MAGIC)

    kernel = '#include "solver/used.h"\n__global__ void fill(int *x) { *x = VALUE; }\n'
    write(tmp_path, {SOURCE: kernel, "csrc/solver/used.h": "#define VALUE 1\n"})
    (fatbin,) = build_in_tmp(ONE_ARCHITECTURE)

    write(tmp_path, {"csrc/solver/unused.h": "#define OTHER 1\n"})
    assert not recompiles(ONE_ARCHITECTURE)
    write(tmp_path, {"csrc/solver/used.h": "#define VALUE 2\n"})
    assert recompiles(ONE_ARCHITECTURE)
    assert recompiles(Settings(architectures=("80",)))


def test_kernel_warning_fails_a_strict_build(build_in_tmp, tmp_path, capfd):
    write(tmp_path, {SOURCE: "__global__ void idle() { int never_used; }\n"})
    with pytest.raises(BuildError, match=r"(?s)did not compile.*CGPU_CPU_ONLY=1"):
        build_in_tmp(Settings(warnings_are_errors=True, architectures=("90",)))
    assert "never_used" in capfd.readouterr().err


def test_the_library_needs_neither_cuda_nor_python(library):
    tags = library.get_section_by_name(".dynamic").iter_tags("DT_NEEDED")
    needed = [tag.needed for tag in tags]
    assert needed
    assert [name for name in needed if name.startswith(("libcu", "libnv", "libpy"))] == []
    symbols = library.get_section_by_name(".dynsym").iter_symbols()
    assert [symbol.name for symbol in symbols if symbol.name.startswith(("Py", "_Py"))] == []


def test_the_library_exports_what_is_declared_and_nothing_else(library):
    symbols = library.get_section_by_name(".dynsym").iter_symbols()
    exported = {symbol.name for symbol in symbols if symbol["st_shndx"] != "SHN_UNDEF"}
    headers = (ROOT / "csrc/include/cgpu.h").read_text() + (ROOT / "csrc/api/probes.h").read_text()
    declared = set(re.findall(r"^CGPU_API [^(]*\b(cgpu_\w+)\(", headers, re.MULTILINE))
    assert exported - {"cudssThreadingInterface"} == declared


@needs_cuda_build
def test_the_library_embeds_a_fat_binary_for_each_family_and_compiler(library):
    raw = _core.startup_report()
    compilers = {raw["toolkit_version"], raw["oldest_toolkit_version"]}
    assert len(read_modules(str(LIBRARY))) == len(families(ROOT)) * len(compilers)
    section = library.get_section_by_name(".nv_fatbin")
    assert section.data().startswith(FATBIN_MAGIC)
    assert section["sh_addr"] % 8 == 0


def test_an_unbuilt_source_folder_says_so(tmp_path):
    shutil.copytree(
        Path(_core.__file__).parent, tmp_path / "cgpu", ignore=shutil.ignore_patterns("*.so")
    )
    # Without `site`, no editable installation can supply the extension.
    env = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    child = run_command(sys.executable, "-S", "-c", "import cgpu", env=env, cwd=tmp_path)
    assert f"{tmp_path}/cgpu is cgpu's source, with no built extension" in child.stderr
