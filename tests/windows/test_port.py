"""What only Windows has: csrc/system/windows/, cgpu/_host/windows.py, and the wheel's DLLs."""

import ctypes
import json
import os
import shutil
import signal
import struct
import subprocess
import sys
import threading
import types
import winreg
from ctypes import CFUNCTYPE, c_int, c_size_t, c_uint32, c_void_p
from pathlib import Path

import pefile
import pytest
from scipy.sparse.linalg import LinearOperator

import cgpu
from cgpu import _core, _host
from cgpu._drop_in import solve
from tests.support.children import call, in_child, run_command, stand_in, this_machine
from tests.support.platforms import prebuilt
from tests.support.results import assert_solved
from tests.support.systems import banded, cyclic_shift
from tests.windows.imports import replace_import

ODD_NAME = "Zoë's 行列 (1) 🧮"  # in no one code page
MIB = 2**20


@pytest.mark.parametrize(
    ("path", "prefix"),
    [(_host.LIBRARY, (b"cgpu_", b"cudssThreadingInterface")), (_core.__file__, b"PyInit")],
)
def test_a_dll_needs_only_what_windows_and_python_have_and_exports_only_its_own(path, prefix):
    pe = pefile.PE(str(path))
    needed = {library.dll.decode().lower() for library in pe.DIRECTORY_ENTRY_IMPORT}
    others = {name for name in needed if not name.startswith("api-ms-win-")}
    assert others <= {"kernel32.dll", "ntdll.dll", "python3.dll", "cgpu.dll"}
    assert all(symbol.name.startswith(prefix) for symbol in pe.DIRECTORY_ENTRY_EXPORT.symbols)
    assert pe.OPTIONAL_HEADER.IMAGE_DLLCHARACTERISTICS_DYNAMIC_BASE
    assert pe.OPTIONAL_HEADER.IMAGE_DLLCHARACTERISTICS_NX_COMPAT


def test_the_example_runs_as_cgpu_config_has_it_built():
    done = run_command(prebuilt("solve.exe"))
    assert (done.returncode, done.stderr) == (0, "")
    assert "updated solver" in done.stdout


def driver_path_in(folder):
    os.chdir(folder)
    os.environ["PATH"] = folder + os.pathsep + os.environ["PATH"]
    with os.add_dll_directory(folder):
        cgpu.init("cuda")
    return _core.startup_report()["driver_path"], _host.find_driver_library()


def test_the_driver_comes_from_the_system_folder_alone(tmp_path):
    shutil.copy(prebuilt("nvcuda.dll"), tmp_path)
    loaded, of_the_system = call(stand_in(), driver_path_in, folder=str(tmp_path))
    assert os.path.samefile(loaded, of_the_system)


def complaint_about(path):
    sys.modules["cuda.pathfinder"] = types.SimpleNamespace(
        load_nvidia_dynamic_lib=lambda _: types.SimpleNamespace(abs_path=path),
        DynamicLibNotFoundError=LookupError,
    )
    with pytest.raises(RuntimeError) as failure:
        cgpu.init("cuda", libraries=["cublas"])
    return ascii(str(failure.value))


def check_search(folder):
    """The file is no cuBLAS, so the complaint is of a function exactly if it has been loaded."""
    path = Path(folder, "vendor.dll")
    os.chdir(folder)
    assert "error 126" in complaint_about(path.name)
    os.environ["PATH"] = folder + os.pathsep + os.environ["PATH"]
    assert "lacks cublas" in complaint_about(path.name)
    other = shutil.copy(path, path.with_stem("other"))
    assert f"{ascii(ODD_NAME)[-20:-1]}\\\\other.dll lacks cublas" in complaint_about(str(other))


def test_a_vendor_library_loads_from_any_path_but_not_from_the_current_folder(tmp_path):
    (tmp_path / ODD_NAME).mkdir()
    shutil.copy(prebuilt("nvcuda.dll"), tmp_path / ODD_NAME / "vendor.dll")
    call(stand_in(), check_search, folder=str(tmp_path / ODD_NAME))


@in_child(stand_in)
def test_the_environment_is_read_as_it_is_now_in_any_characters():
    for name in ODD_NAME, "x" + "é" * 200:  # the message cuts the second within a character
        os.environ["CGPU_DEVICE"] = name
        with pytest.raises(ValueError, match=f"CGPU_DEVICE must be .* '{name[:8]}"):
            cgpu.init()
    del os.environ["CGPU_DEVICE"]
    ctypes.windll.kernel32.SetEnvironmentVariableW("Cuda_Cache_Path", ODD_NAME)
    cgpu.init("cuda")
    assert _core.startup_report()["environment"]["CUDA_CACHE_PATH"] == ODD_NAME


def test_a_command_prints_any_path_into_a_pipe(tmp_path):
    copy = shutil.copy(_host.LIBRARY, tmp_path / f"{ODD_NAME}.dll")
    command = [sys.executable, "-X", "utf8=0", "-m", "cgpu", "audit", "--arch=sm_90", copy]
    assert rb"\u884c\u5217" in subprocess.check_output(command)
    (library,) = json.loads(subprocess.check_output([*command, "--json"]))["libraries"]
    assert os.path.samefile(library["path"], copy)


def make_solver(n):
    """Its basis takes 2 kB for each unknown."""
    identity = LinearOperator((n, n), lambda v: v, dtype=complex)
    return cgpu.Solver(identity, identity, restart=64, device="cpu")


def join_job(kind, limits):
    """Wine keeps no limits, so there the answer to the library's question is made up."""
    kernel = ctypes.windll.kernel32
    job = c_void_p(kernel.CreateJobObjectW(None, None))
    if not hasattr(ctypes.windll.ntdll, "wine_get_version"):
        assert kernel.SetInformationJobObject(job, kind, limits, len(limits))
        assert kernel.AssignProcessToJobObject(job, c_void_p(-1))
        return

    @CFUNCTYPE(c_int, c_void_p, c_int, c_void_p, c_uint32)
    def answer(of, asked, into, size):
        if (of, asked, size) != (None, kind, len(limits)):
            return 0
        ctypes.memmove(into, limits, size)
        return 1

    replace_import("QueryInformationJobObject", answer)


@pytest.mark.parametrize(("flag", "place"), [(0x100, 112), (0x200, 120)], ids=["process", "job"])
@in_child(this_machine)
def test_a_jobs_limit_on_memory_is_named(flag, place):
    limits = bytearray(144)  # JOBOBJECT_EXTENDED_LIMIT_INFORMATION
    struct.pack_into("<I", limits, 16, flag)
    struct.pack_into("<Q", limits, place, 1000 * MIB)
    join_job(9, bytes(limits))
    with pytest.raises(MemoryError, match=r"the job object's limit leaves \d{1,9}\b"):
        make_solver(500_000)
    A, b = banded(100_000)
    assert_solved(A, b, cgpu.gmres(A, b, device="cpu"), 1e-5)


def threads_under(flags, rate):
    join_job(15, struct.pack("<II", flags, rate))  # JOBOBJECT_CPU_RATE_CONTROL_INFORMATION
    return solve(*banded(300_000), maxiter=1, device="cpu")[2]["threads"]


@pytest.mark.parametrize(("flags", "shift"), [(0x5, 0), (0x11, 16)], ids=["cap", "range"])
def test_a_jobs_share_of_the_processors_limits_the_threads(flags, shift):
    rate = 10_000 // os.cpu_count() << shift
    assert call(this_machine(OMP_NUM_THREADS="4"), threads_under, flags=flags, rate=rate) == 1


def test_more_than_the_machine_has_is_refused():
    n = _host.memory_bytes() // 500
    if n >= 2**31:
        pytest.skip("this machine has more memory than a usual basis can ask for")
    with pytest.raises(MemoryError, match=r"free memory leaves \d+"):
        make_solver(n)


@in_child(this_machine, OMP_NUM_THREADS="4")
def test_a_solve_goes_on_without_threads():
    replace_import("_beginthreadex", CFUNCTYPE(c_size_t)(lambda: 0))
    A, b = banded(100_000)
    assert_solved(A, b, cgpu.gmres(A, b, device="cpu"), 1e-5)


@in_child(this_machine)
def test_the_consoles_own_event_ends_a_solve():
    """It has a console of its own, so that the event reaches no other process."""
    kernel = ctypes.windll.kernel32
    kernel.FreeConsole()
    assert kernel.AllocConsole()
    kernel.SetConsoleCtrlHandler(None, False)  # a background job ignores it
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.5, kernel.GenerateConsoleCtrlEvent, (signal.CTRL_C_EVENT, 0)).start()
    with pytest.raises(KeyboardInterrupt):
        cgpu.gmres(*cyclic_shift(30_000), maxiter=10**15, device="cpu")


def test_the_watchdog_is_read_from_the_registry(monkeypatch):
    values = {}
    assert _host.windows._registry_number(r"SOFTWARE\No such key", "TdrDelay") is None
    key = r"SOFTWARE\Microsoft\Windows NT\CurrentVersion"
    with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, key) as opened:
        expected, _ = winreg.QueryValueEx(opened, "CurrentMajorVersionNumber")
    assert _host.windows._registry_number(key, "CurrentMajorVersionNumber") == expected

    monkeypatch.setattr(_host.windows, "_registry_number", lambda _, name: values.get(name))
    for change, seconds in ({}, 2), ({"TdrDelay": 60}, 60), ({"TdrLevel": 0}, None):
        values |= change
        assert _host.watchdog_seconds() == seconds


def test_the_jit_cache_lies_in_the_users_profile(monkeypatch, tmp_path):
    monkeypatch.setenv("APPDATA", str(tmp_path))
    assert _host.unwritable_jit_cache({}) is None
    (tmp_path / "NVIDIA").touch()
    assert _host.unwritable_jit_cache({}) == rf"{tmp_path}\NVIDIA\ComputeCache"
