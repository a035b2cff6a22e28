/* What a caller asks of the solver. Every array is the caller's, on the host. */
#ifndef CGPU_SOLVER_PROBLEM_H
#define CGPU_SOLVER_PROBLEM_H

#include "solver/scalar.h"
#include "system/error.h"

typedef struct {
    const void *indptr, *indices, *values;
    int64_t capacity; /* how many entries `indices` and `values` both hold */
    bool wide_indices;
    /* Found by inspection. */
    int64_t entries, longest_row;
    int64_t reach; /* the farthest that an entry lies from the diagonal */
} csr_matrix;

static inline int64_t csr_row_start(const csr_matrix *a, int64_t row)
{
    return a->wide_indices ? ((const int64_t *)a->indptr)[row] : ((const int32_t *)a->indptr)[row];
}

typedef enum {
    NO_OPERATOR,
    SPARSE,
    DENSE,
    HOST_FUNCTION
} operator_kind;

typedef struct {
    operator_kind kind;
    const char *name; /* of the argument, for messages */
    csr_matrix csr;
    const void *dense;
    bool row_major;
    /* The product on the host, for DENSE and HOST_FUNCTION. `out` may be `in`. */
    status (*apply)(void *context, const void *in, void *out);
    void *context;
    /* A power of two that brings the entries near 1. Cycles run on the operator times this. */
    double gain;
} linear_operator;

typedef enum {
    MATRIX,
    LEFT_PRECONDITIONER,
    RIGHT_PRECONDITIONER,
    ROLES
} operator_role;

typedef enum {
    PRECISION_AUTO,
    PRECISION_FULL,
    PRECISION_MIXED
} precision_choice;

/* All that the set-up of a back end depends on. */
typedef struct {
    scalar_type type;
    int64_t n;
    int restart;
    bool mixed; /* cycles begin in single precision */
    linear_operator operators[ROLES];
} linear_system;

/* The solver's ways back to its caller. Any may fail with CALLER_FAILED, which ends the solve. */
typedef struct {
    void *context;
    status (*check_interrupt)(void *context);
    status (*warn)(void *context, const char *message);
    status (*after_step)(void *context, double relative_estimate); /* optional */
    status (*after_cycle)(void *context, const void *x);           /* optional */
} caller_hooks;

typedef struct {
    const void *b, *x0; /* no x0: zero */
    void *x;
    double rtol, atol;
    int64_t maxiter;
    bool maxiter_counts_steps; /* not cycles */
    caller_hooks hooks;
} solve_request;

static inline bool has_operator(const linear_system *system, operator_kind kind)
{
    for (int role = 0; role < ROLES; role++)
        if (system->operators[role].kind == kind)
            return true;
    return false;
}

static inline bool is_all_sparse(const linear_system *system)
{
    return !has_operator(system, DENSE) && !has_operator(system, HOST_FUNCTION);
}

/* About how many numbers a step reads of the basis and of the operators of one kind. */
static inline int64_t step_work(const linear_system *system, bool with_dense)
{
    int64_t work = system->n * system->restart;
    for (int role = 0; role < ROLES; role++) {
        const linear_operator *op = &system->operators[role];
        if (op->kind == SPARSE)
            work += op->csr.capacity;
        else if (op->kind == DENSE && with_dense)
            work += system->n * system->n;
    }
    return work;
}

#endif
