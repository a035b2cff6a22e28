/* Complete factors on a card, by cuDSS. A CPU-only build has this too, from absent.c. */
#ifndef CGPU_CUDA_FACTORS_H
#define CGPU_CUDA_FACTORS_H

#include "backends/backend.h"

typedef struct card_factors card_factors;

/* Loads cuDSS on first use, for a card that is ready. It is UNSUITABLE if that cannot be done. */
status gpu_require_cudss(int card, error *err);

/* The bytes that are free there. */
status gpu_free_bytes(int card, double *bytes, error *err);

typedef struct {
    const csr_matrix *matrix; /* on the host: sorted, with 32-bit indices and entries near 1 */
    bool is_hermitian;
    double least_pivot; /* which replaces any that is smaller */
    int threads;        /* of the host, for the analysis */
} factor_request;

/* These two return at once when they are interrupted. After any failure, the factors can only be
 * released. The second takes new values for the same pattern, and keeps the analysis. */
status gpu_factor(int card, factor_request request, card_factors **created, error *err);
status gpu_refactor(card_factors *f, const csr_matrix *matrix, error *err);

/* As cuDSS numbers them. It may find the last two UNSUITABLE. */
typedef enum {
    AS_FACTORED,
    AS_TRANSPOSE,
    AS_ADJOINT
} factor_use;

/* Vectors on the card, which are padded with zeros. A solve is queued like any other work. */
void *gpu_rhs_of(const card_factors *f);
void *gpu_solution_of(const card_factors *f);
status gpu_solve_by_factors(card_factors *f, factor_use use, error *err);

/* It takes NULL. */
void gpu_release_factors(card_factors *f);

#endif
