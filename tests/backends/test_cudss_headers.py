"""cgpu declares the few calls of cuDSS itself. This holds them to each release that it accepts."""

import os
import re

import pytest

from build_support.settings import ROOT
from build_support.toolkit import find_toolkit
from tests.backends.test_vendor_headers import compile_c

SOURCE = ROOT / "csrc/backends/cuda/cudss.c"
CONSTANTS = {
    "ANALYSIS": "CUDSS_PHASE_ANALYSIS",
    "FACTORISATION": "CUDSS_PHASE_FACTORIZATION",
    "SOLVE": "CUDSS_PHASE_SOLVE",
    "GENERAL_MATRIX": "CUDSS_MTYPE_GENERAL",
    "SYMMETRIC_MATRIX": "CUDSS_MTYPE_SYMMETRIC",
    "HERMITIAN_MATRIX": "CUDSS_MTYPE_HERMITIAN",
    "WHOLE_VIEW": "CUDSS_MVIEW_FULL",
    "LOWER_VIEW": "CUDSS_MVIEW_LOWER",
    "FROM_ZERO": "CUDSS_BASE_ZERO",
    "BY_COLUMNS": "CUDSS_LAYOUT_COL_MAJOR",
    "INDICES_OF_32_BITS": "CUDA_R_32I",
    "DATA_INFO": "CUDSS_DATA_INFO",
    "MAJOR_OF_VERSION": "MAJOR_VERSION",
    "MINOR_OF_VERSION": "MINOR_VERSION",
    "NUMBERS.least_pivot": "CUDSS_CONFIG_PIVOT_EPSILON",
    "NUMBERS.is_deterministic": "CUDSS_CONFIG_DETERMINISTIC_MODE",
    "NUMBERS.estimates": "CUDSS_DATA_MEMORY_ESTIMATES",
    "NUMBERS.interrupt": "CUDSS_DATA_USER_HOST_INTERRUPT",
}
BEFORE_0_8 = {"CONFIG_MATCHING": "CUDSS_CONFIG_USE_MATCHING"}
LATER = {
    "CONFIG_MATCHING": "CUDSS_CONFIG_MATCHING_ALG",
    "0": "CUDSS_MATCHING_ALG_NONE",
    **{f"CUDA_{name}": f"CUDSS_{name}" for name in ("R_32F", "R_64F", "C_32F", "C_64F", "R_32I")},
}
FROM_1_0 = {
    "CONFIG_SOLVE_MODE": "CUDSS_CONFIG_SOLVE_MODE",
    "AS_FACTORED": "CUDSS_SOLVE_MODE_NORMAL",
    "AS_TRANSPOSE": "CUDSS_SOLVE_MODE_TRANSPOSE",
    "AS_ADJOINT": "CUDSS_SOLVE_MODE_CONJUGATE_TRANSPOSE",
}

releases = pytest.mark.parametrize("release", ["0.7", "0.8", "1.0"])


@pytest.fixture
def include(release):
    """Where CGPU_CUDSS_HEADERS names their folders, nothing skips."""
    if not (named := os.environ.get("CGPU_CUDSS_HEADERS")):
        pytest.skip("needs CGPU_CUDSS_HEADERS")
    assert (ROOT / named / release / "cudss.h").exists()
    return [f"-isystem{named}/{release}", f"-isystem{find_toolkit().include}"]


@releases
def test_constants(release, include):
    numbers, own = (
        ("numbers_before_0_8", BEFORE_0_8) if release == "0.7" else ("later_numbers", LATER)
    )
    versions = zip(release.split("."), ("CUDSS_VERSION_MAJOR", "CUDSS_VERSION_MINOR"), strict=True)
    pairs = [*(CONSTANTS | own | (FROM_1_0 if release == "1.0" else {})).items(), *versions]
    checks = "".join(
        f"void differs_{theirs}(void); if ((int)({ours}) != (int){theirs}) differs_{theirs}();"
        for ours, theirs in pairs
    )
    program = f'#include <cudss.h>\n#include "{SOURCE}"\nvoid compare(void) {{ {checks} }}'
    assembly = compile_c(include, program, f"-DNUMBERS={numbers}", "-O1", "-S", "-o-")
    assert "compare:" in assembly
    assert re.findall(r"differs_\w+", assembly) == []


def kinds(parameters):
    """How each is passed: an enumeration as an int, and a handle as a pointer."""
    return [
        "pointer"
        if re.search(r"\*|cudss(Handle|Config|Data|Matrix)_t|[sS]tream", parameter)
        else ("64 bits" if re.search(r"int64_t|size_t", parameter) else "int")
        for parameter in parameters.split(",")
    ]


@releases
def test_parameters(release, include):
    header = compile_c(include, "#include <cudss.h>\n", "-E", "-P")
    source = SOURCE.read_text(encoding="utf-8")
    symbols = {field: name for name, field in re.findall(r'\{"(\w+)", &cudss\.(\w+)', source)}
    del symbols["describe_csr" if release == "0.7" else "describe_csr_before_0_8"]
    assert len(symbols) == 16
    for field, name in symbols.items():
        ours = re.search(rf"\(\*{field}\)\(([^)]*)\)", source)[1]
        theirs = re.search(rf"\b{name}\s*\(([^)]*)\)", header)[1]
        assert kinds(ours) == kinds(theirs), name


@releases
def test_threading_layer(release, include):
    fields = {"most_threads": "cudssGetMaxThreads", "run_tasks": "cudssParallelFor"}
    fields |= {} if release == "0.7" else {"version": "cudssThreadingGetProperty"}
    checks = "".join(
        f'_Static_assert(offsetof(threading_layer, {ours}) == offsetof(theirs, {field}), "");'
        for ours, field in fields.items()
    )
    program = f"""#include <cudss.h>
        #include <cudss_threading_interface.h>
        #include "{SOURCE}"
        typedef cudssThreadingInterface_t theirs;
        _Static_assert(sizeof(theirs) == {len(fields)} * sizeof(void *), ""); {checks}
        const theirs layer = {{allowed_threads, run_tasks}};"""
    strict = "-Werror=incompatible-pointer-types"
    assert "run_tasks" in compile_c(include, program, strict, "-S", "-o-")
