"""Each operation of a back end against NumPy, at sizes around the edges of its work split."""

import numpy as np
import pytest
import scipy.sparse as sp

from benchmarks.workloads import convection, helmholtz, meshfree, pagerank
from cgpu._drop_in import solve
from tests.support.probes import apply_operation

# Around a pack, a warp, a CPU slab, a block, a CPU block, and several of each.
SIZES = [1, 3, 31, 32, 33, 511, 1023, 1024, 1025, 2049, 4097, 33_001]
# Around a group of dot products, a warp of them, and one round of a full block.
COUNTS = [1, 3, 4, 5, 31, 33, 127, 129]
# The type of the system, and that of the basis.
TYPES = ["ff", "dd", "df", "FF", "DD", "DF"]
STEPS = 9  # of a fused cycle
VECTOR_BYTES = 3 << 10  # where residency is tested


@pytest.fixture(
    params=[
        pytest.param(("cpu", "native", 0), id="cpu"),
        *(
            pytest.param(("cuda", engine, blocks), id=f"{engine}-{blocks}", marks=pytest.mark.gpu)
            for engine, blocks in [("native", 1), ("native", 3), ("native", 999), ("vendor", 0)]
        ),
    ]
)
def backend(request):
    return request.param


@pytest.fixture(params=TYPES)
def types(request, backend):
    wide, narrow = request.param
    # The vendor engine has no narrow basis.
    return (wide, wide) if backend[1] == "vendor" else (wide, narrow)


def random(shape, dtype, seed=0):
    rng = np.random.default_rng(seed)
    values = rng.uniform(-1, 1, shape)
    return (values + 1j * rng.uniform(-1, 1, shape) if dtype in "FD" else values).astype(dtype)


def apply(operation, backend, types, b, basis, *, A=None, weights=None, factor=1.0):
    """Return the resulting vector and numbers. See csrc/api/probes.h."""
    device, engine, blocks = backend
    wide, narrow = types
    A = sp.eye_array(len(b), dtype=wide, format="csr") if A is None else A
    numbers = np.zeros(len(basis), complex) if weights is None else weights.astype(complex)
    precision = "full" if wide == narrow else "mixed"
    out = apply_operation(
        operation, A, b.astype(wide), basis, numbers, factor, device, precision, engine, blocks
    )
    return (out if operation == "combine" else out.view(narrow)[: len(b)]), numbers


def exact(array):
    return array.astype(np.clongdouble)


def assert_within_rounding(found, expected, size_of_terms, dtype):
    assert np.all(abs(found - expected) <= 8 * np.finfo(dtype).eps * size_of_terms)


def sweeps(dtype):
    for n, count in [(n, 5) for n in SIZES] + [(1100, count) for count in COUNTS]:
        yield random(n, dtype, 1), random((count, n), dtype, 2), random(count, dtype, 3)


def test_project(backend, types):
    for w, basis, _ in sweeps(types[1]):
        stored, dots = apply("project", backend, types, w, basis)
        assert np.array_equal(stored, w)  # which also checks writing, converting and reading
        assert_within_rounding(dots, exact(basis).conj() @ w, abs(basis) @ abs(w), types[1])


def test_subtract(backend, types):
    for w, basis, weights in sweeps(types[1]):
        out, numbers = apply("subtract", backend, types, w, basis, weights=weights, factor=0.75)
        size = abs(w) + abs(weights) @ abs(basis)
        assert_within_rounding(out, 0.75 * (w - weights @ exact(basis)), size, types[1])
        squares = np.sum(abs(exact(out)) ** 2)
        assert_within_rounding(numbers[0].real, squares, squares, types[1])


def test_combine_keeps_the_precision_of_x(backend, types):
    wide, narrow = types
    factor = 8 * np.finfo(wide).eps / np.finfo(narrow).eps
    for w, basis, weights in sweeps(narrow):
        x = random(len(w), wide, 4)
        out, _ = apply("combine", backend, types, x, basis, weights=weights, factor=factor)
        size = abs(x) + 8 * abs(weights) @ abs(basis)
        assert_within_rounding(out, x + factor * (weights @ exact(basis)), size, wide)


def ragged(lengths, dtype, index_type=np.int32, reach=None):
    """Unsorted rows of the given lengths, without duplicates."""
    n, rng = len(lengths), np.random.default_rng(5)
    width = min(n, reach or n)
    starts = np.clip(np.arange(n) - width // 2, 0, n - width)
    rows = [
        s + rng.choice(width, min(k, width), False) for s, k in zip(starts, lengths, strict=True)
    ]
    indptr = np.cumsum([0, *map(len, rows)])
    A = sp.csr_array((300 * random(indptr[-1], dtype), np.concatenate(rows), indptr), (n, n))
    A.indices, A.indptr = A.indices.astype(index_type), A.indptr.astype(index_type)
    return A


def matrices(dtype):
    rng = np.random.default_rng(6)
    for n in SIZES[:-1]:
        yield ragged(rng.integers(0, 12, n) + (n == 1), dtype)
    # Long rows around a segment's size: first, last, alone and together in their slices.
    lengths = rng.integers(0, 6, 1500)
    lengths[[0, 31, 32, 40, 41, 700, 1499]] = [255, 256, 257, 60, 1500, 513, 1025]
    yield ragged(lengths, dtype)
    yield ragged(lengths, dtype, np.int64)
    yield ragged(np.full(600, 530), dtype)  # every row is long, and the entries fill several slots
    for longest in 90, 600:  # long rows that fill their slices, and one that stays long
        yield ragged(np.r_[np.full(9000, 3), np.full(900, 90), longest], dtype, reach=700)
    for distance in 32_000, 32_767, 32_768, 32_769:  # around the range of a 16-bit offset
        diagonals = random((3, 33_001), dtype)
        yield sp.dia_array((diagonals, [-distance, 0, distance]), (33_001, 33_001)).tocsr()


def test_product_and_residual(backend, types):
    wide, narrow = types
    for A in matrices(wide):
        x, b = random((2, A.shape[0]), narrow, 7)
        product, size = A.astype(np.clongdouble) @ exact(x), abs(A.copy()) @ abs(x)
        out, (gain,) = apply("multiply", backend, types, b, x[None], A=A)
        assert 1 <= gain.real * abs(A.data.view(A.data.real.dtype)).max() < 2
        assert_within_rounding(out / gain, product, size, narrow)
        if wide == narrow:
            out, _ = apply("residual", backend, types, b, x[None], A=A)
            assert_within_rounding(out, b - product, abs(b) + size, wide)


def one_cycle(A, b, M, steps):
    """The x of GMRES by its definition, from a basis that is orthogonalised twice."""
    A, M, b = A.astype(complex), M.astype(complex), b.astype(complex)
    basis, images = [M @ b / np.linalg.norm(M @ b)], []
    for _ in range(steps):
        images.append(w := M @ (A @ basis[-1]))
        V = np.array(basis)
        for _ in range(2):
            w = w - (V.conj() @ w) @ V
        basis.append(w / np.linalg.norm(w))
    return np.linalg.lstsq(np.transpose(images), M @ b)[0] @ np.array(basis[:-1])


def checked_cycles(wide, narrow, preconditioned, n, shapes):
    """Yield the statistics of one cycle in each shape of launch, having checked its x."""
    lengths = np.full(n, 5)
    lengths[[1, n // 2]] = 300
    A = sp.csr_array(ragged(lengths, wide) / 300 + 2 * sp.eye_array(n), dtype=wide)
    M = sp.diags_array(1 + random(n, wide, 8) / 4, format="csr")
    b = random(n, wide, 9)
    expected = one_cycle(A, b, M if preconditioned else sp.eye_array(n), STEPS)
    for caps in shapes:
        x, _, stats = solve(
            A,
            b,
            rtol=0,
            restart=STEPS,
            maxiter=1,
            M=M if preconditioned else None,
            device="cuda",
            precision="full" if wide == narrow else "mixed",
            **caps,
        )
        assert x.dtype == wide
        assert stats["fused_iterations"] == STEPS, caps
        assert stats["single_iterations"] == (0 if wide == narrow else STEPS)
        error = np.linalg.norm(x - expected) / np.linalg.norm(expected)
        assert error <= 500 * np.finfo(narrow).eps, caps
        yield stats


@pytest.mark.gpu
@pytest.mark.parametrize(("wide", "narrow"), TYPES)
@pytest.mark.parametrize("preconditioned", [False, True])
@pytest.mark.parametrize("n", [33, 1025, 4100])
def test_fused_cycle(wide, narrow, preconditioned, n):
    shapes = [{"most_blocks": blocks} for blocks in (1, 2, 33, 999)]
    shapes += [
        {"most_blocks": 3, "most_steps_in_a_launch": bound} for bound in (1, 4, 8)
    ]  # cycles that resume
    # With long vectors, these leave only part of the basis in shared memory.
    shapes += [{"most_blocks": 1, "most_shared_bytes": kib << 10} for kib in (36, 100, 200)]
    for stats in checked_cycles(wide, narrow, preconditioned, n, shapes):
        assert stats["cycles"] == 1


# On one block: KiB of shared memory, steps in a launch, and the vectors that stay resident.
# About 8 KiB go to the small problem, and a seventh to L1 unless the whole basis fits.
RESIDENCIES = [
    (22, STEPS, 0),  # three would fit, which is too few
    (26, STEPS, 4),
    (36, STEPS, 7),
    (40, STEPS, STEPS + 1),
    (40, STEPS - 1, 0),  # shared memory does not outlive a launch
]


def cycles_by_residency(wide, narrow, preconditioned):
    """Yield after each checked cycle how many of its vectors were resident."""
    n = VECTOR_BYTES // np.dtype(narrow).itemsize - 3
    shapes = [
        {"most_blocks": 1, "most_shared_bytes": kib << 10, "most_steps_in_a_launch": steps}
        for kib, steps, _ in RESIDENCIES
    ]
    cycles = checked_cycles(wide, narrow, preconditioned, n, shapes)
    for stats, (*shape, resident) in zip(cycles, RESIDENCIES, strict=True):
        assert stats["resident_vectors"] == resident, shape
        yield resident


@pytest.mark.gpu
@pytest.mark.parametrize(("wide", "narrow"), TYPES)
@pytest.mark.parametrize("preconditioned", [False, True])
def test_none_part_or_all_of_the_basis_stays_in_shared_memory(wide, narrow, preconditioned):
    assert set(cycles_by_residency(wide, narrow, preconditioned)) == {0, 4, 7, STEPS + 1}


def crowded(A, b, **options):
    """On one block whose shared memory holds only part of the basis."""
    caps = {"most_blocks": 1, "most_shared_bytes": 24 << 10}
    x, info, stats = solve(A, b, rtol=1e-9, restart=10, device="cuda", **caps, **options)
    assert info == 0
    assert np.linalg.norm(b - A @ x) <= 1e-9 * np.linalg.norm(b)
    return stats


@pytest.mark.gpu
@pytest.mark.parametrize("shift", [0, 0.01j])
def test_cycles_that_gain_little_keep_their_basis_in_half_precision(shift):
    A, b = convection(32, 2)
    A = sp.csr_array(A + shift * sp.eye_array(len(b)))
    mixed, full = crowded(A, b, precision="mixed"), crowded(A, b, precision="full")
    assert mixed["half_iterations"] > mixed["iterations"] / 2
    assert mixed["iterations"] <= 1.1 * full["iterations"]
    assert full["half_iterations"] == 0


@pytest.mark.gpu
def test_half_precision_gives_way_to_single_where_products_underflow_in_it():
    A, b = convection(32, 2)
    A, b = sp.block_diag([A, [[1e12]]], format="csr"), np.append(b, 0)
    stats = crowded(A, b, precision="mixed")
    assert stats["half_iterations"] <= 10
    assert stats["cycles"] > 10
    assert stats["single_iterations"] == stats["iterations"]


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["mixed", "full"])
@pytest.mark.parametrize(
    "make", [lambda: meshfree(20_000), lambda: helmholtz(150), lambda: pagerank(40_000)]
)
def test_a_card_with_little_shared_memory_and_few_multiprocessors(make, precision):
    A, b = make()
    options = {"rtol": 1e-8, "restart": 30, "precision": precision}
    expected = solve(A, b, device="cpu", **options)[2]["iterations"]
    for blocks in 2, 14, 40:
        caps = {"most_blocks": blocks, "most_shared_bytes": 48 << 10}
        x, info, stats = solve(A, b, device="cuda", **caps, **options)
        assert info == 0
        assert np.linalg.norm(b - A @ x) <= 1e-8 * np.linalg.norm(b)
        assert stats["fused_iterations"] == pytest.approx(expected, rel=0.2)
