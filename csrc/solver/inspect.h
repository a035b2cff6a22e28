/* One pass over the caller's arrays: it refuses what a kernel would trip on, and measures them. */
#ifndef CGPU_SOLVER_INSPECT_H
#define CGPU_SOLVER_INSPECT_H

#include "solver/problem.h"

/* Checks that `indptr` rises from 0 and that every index is below `columns`. */
status inspect_pattern(csr_matrix *a, int64_t rows, int64_t columns, const char *name, int threads,
                       error *err);

/* Checks the pattern and the values, and sets the gain. */
status inspect_operator(linear_operator *op, scalar_type type, int64_t n, int threads, error *err);

status inspect_vector(const void *vector, scalar_type type, int64_t n, const char *name,
                      int threads, bool *is_zero, error *err);

#endif
