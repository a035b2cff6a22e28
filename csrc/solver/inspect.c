#include "solver/inspect.h"

#include <inttypes.h>
#include <string.h>

#include "system/vectorise.h"

enum {
    ROWS_AT_ONCE = 256,
    NUMBERS_AT_ONCE = 16384
};

typedef struct {
    int64_t lowest, highest;
} span;

#define DEFINE_SPAN(name, INDEX)                                                                   \
    VECTORISED static span name(const INDEX *indices, int64_t first, int64_t end)                  \
    {                                                                                              \
        INDEX lowest = indices[first], highest = lowest;                                           \
        for (int64_t i = first; i < end; i++) {                                                    \
            lowest = indices[i] < lowest ? indices[i] : lowest;                                    \
            highest = indices[i] > highest ? indices[i] : highest;                                 \
        }                                                                                          \
        return (span){lowest, highest};                                                            \
    }
DEFINE_SPAN(span_of_32, int32_t)
DEFINE_SPAN(span_of_64, int64_t)

static span span_of_columns(const csr_matrix *a, int64_t first, int64_t end)
{
    return a->wide_indices ? span_of_64(a->indices, first, end)
                           : span_of_32(a->indices, first, end);
}

/* Without their signs, floating-point numbers sort as their bits do, with NaN above infinity. */
#define DEFINE_LARGEST(name, REAL, BITS, UNSIGNED_MASK)                                            \
    VECTORISED static double name(const REAL *numbers, int64_t first, int64_t end)                 \
    {                                                                                              \
        BITS largest = 0;                                                                          \
        for (int64_t i = first; i < end; i++) {                                                    \
            BITS bits;                                                                             \
            memcpy(&bits, &numbers[i], sizeof bits);                                               \
            bits &= UNSIGNED_MASK;                                                                 \
            largest = bits > largest ? bits : largest;                                             \
        }                                                                                          \
        REAL value;                                                                                \
        memcpy(&value, &largest, sizeof value);                                                    \
        return isnan(value) ? INFINITY : value;                                                    \
    }
DEFINE_LARGEST(largest_float, float, int32_t, INT32_MAX)
DEFINE_LARGEST(largest_double, double, int64_t, INT64_MAX)

/* Of the real and imaginary parts. Infinite if any is NaN. */
static double largest_part(const void *values, scalar_type type, int64_t count, int threads)
{
    const int64_t parts = is_complex(type) ? 2 * count : count;
    double largest = 0;
#pragma omp parallel for num_threads(threads) if (parts > NUMBERS_AT_ONCE) reduction(max : largest)
    for (int64_t first = 0; first < parts; first += NUMBERS_AT_ONCE) {
        const int64_t end = smaller(first + NUMBERS_AT_ONCE, parts);
        largest = fmax(largest, is_single(type) ? largest_float(values, first, end)
                                                : largest_double(values, first, end));
    }
    return largest;
}

static int64_t first_not_finite(const char *values, scalar_type type)
{
    int64_t at = 0;
    while (isfinite(largest_part(values + at * scalar_bytes(type), type, 1, 1)))
        at++;
    return at;
}

static int64_t row_of_entry(const csr_matrix *a, int64_t entry)
{
    int64_t row = 0;
    while (csr_row_start(a, row + 1) <= entry)
        row++;
    return row;
}

static status inspect_indptr(csr_matrix *a, int64_t rows, const char *name, int threads, error *err)
{
    if (csr_row_start(a, 0) != 0)
        return FAIL(BAD_INPUT, "%s.indptr must start at 0, not %" PRId64, name,
                    csr_row_start(a, 0));
    int64_t longest = 0, first_bad = rows;
#pragma omp parallel for num_threads(threads) reduction(max : longest) reduction(min : first_bad)
    for (int64_t row = 0; row < rows; row++) {
        const int64_t start = csr_row_start(a, row), end = csr_row_start(a, row + 1);
        if (end < start || start < 0)
            first_bad = smaller(first_bad, row);
        else
            longest = larger(longest, end - start);
    }
    if (first_bad < rows)
        return FAIL(BAD_INPUT, "%s.indptr decreases from %" PRId64 " to %" PRId64 " at %" PRId64,
                    name, csr_row_start(a, first_bad), csr_row_start(a, first_bad + 1),
                    first_bad + 1);
    a->longest_row = longest;
    a->entries = csr_row_start(a, rows);
    if (a->entries > a->capacity)
        return FAIL(BAD_INPUT,
                    "%s.indptr is out of range: it ends at %" PRId64 ", but %s.indices and %s.data "
                    "hold %" PRId64 " entries",
                    name, a->entries, name, name, a->capacity);
    return OK;
}

static status refuse_index(const csr_matrix *a, int64_t columns, const char *name, error *err)
{
    for (int64_t entry = 0;; entry++) {
        const int64_t index = span_of_columns(a, entry, entry + 1).lowest;
        if (index < 0 || index >= columns)
            return FAIL(BAD_INPUT,
                        "%s.indices[%" PRId64 "] is %" PRId64
                        ", out of range for a size of %" PRId64,
                        name, entry, index, columns);
    }
}

status inspect_pattern(csr_matrix *a, int64_t rows, int64_t columns, const char *name, int threads,
                       error *err)
{
    TRY(inspect_indptr(a, rows, name, threads, err));
    /* Taking many rows at once overstates the reach a little, and lets the loop vectorise. */
    int64_t reach = 0;
    bool in_range = true;
#pragma omp parallel for num_threads(threads) reduction(max : reach) reduction(&& : in_range)
    for (int64_t row = 0; row < rows; row += ROWS_AT_ONCE) {
        const int64_t end_row = smaller(row + ROWS_AT_ONCE, rows);
        const int64_t first = csr_row_start(a, row), end = csr_row_start(a, end_row);
        if (first == end)
            continue;
        const span used = span_of_columns(a, first, end);
        if (used.lowest < 0 || used.highest >= columns)
            in_range = false;
        else
            reach = larger(reach, larger(used.highest - row, end_row - 1 - used.lowest));
    }
    a->reach = reach;
    return in_range ? OK : refuse_index(a, columns, name, err);
}

static double gain_for(double largest, scalar_type type)
{
    const int limit = is_single(type) ? 100 : 1000;
    return largest > 0 ? ldexp(1, (int)larger(-limit, smaller(limit, -ilogb(largest)))) : 1;
}

status inspect_operator(linear_operator *op, scalar_type type, int64_t n, int threads, error *err)
{
    op->gain = 1;
    if (op->kind == SPARSE) {
        TRY(inspect_pattern(&op->csr, n, n, op->name, threads, err));
        const double largest = largest_part(op->csr.values, type, op->csr.entries, threads);
        if (!isfinite(largest))
            return FAIL(BAD_INPUT, "%s contains NaN or infinity, in row %" PRId64, op->name,
                        row_of_entry(&op->csr, first_not_finite(op->csr.values, type)));
        op->gain = gain_for(largest, type);
    } else if (op->kind == DENSE && !isfinite(largest_part(op->dense, type, n * n, threads))) {
        const int64_t at = first_not_finite(op->dense, type);
        return FAIL(BAD_INPUT, "%s contains NaN or infinity, in row %" PRId64, op->name,
                    op->row_major ? at / n : at % n);
    }
    return OK;
}

status inspect_vector(const void *vector, scalar_type type, int64_t n, const char *name,
                      int threads, bool *is_zero, error *err)
{
    const double largest = largest_part(vector, type, n, threads);
    if (!isfinite(largest))
        return FAIL(BAD_INPUT, "%s contains NaN or infinity, at index %" PRId64, name,
                    first_not_finite(vector, type));
    *is_zero = largest == 0;
    return OK;
}
