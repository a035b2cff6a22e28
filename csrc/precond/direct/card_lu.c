/* cuDSS takes its pivots from the diagonal, or near it, and replaces those that are too small. So
 * it gets an arranged matrix, and its factors are tried before they are trusted. */
#include "precond/direct/card_lu.h"

#include <stdlib.h>
#include <string.h>

#include "backends/cuda/factors.h"
#include "backends/cuda/gpu.h"
#include "precond/direct/arrangement.h"
#include "system/locks.h"

enum {
    LEFT,
    RIGHT, /* it is diagonal */
    TRANSPOSED_LEFT,
    SIDES,
    MOST_REFINEMENTS = 4
};

/* The inverse of A is right (left A right)^-1 left. */
typedef struct {
    array_owner arrays;
    pivots pivots;
    bool is_hermitian;
    card_factors *factors;
    backend *be; /* its own, since it may outlast a solver's */
    matrix sides[SIDES];
    placed_operator placed[SIDES];
    mutex lock; /* solvers may share it, and it has one pair of vectors */
} card_lu;

static factor_use use_for_transpose(const card_lu *lu, bool conjugates)
{
    if (lu->is_hermitian && (conjugates || !is_complex(lu->be->space.type)))
        return AS_FACTORED;
    return conjugates ? AS_ADJOINT : AS_TRANSPOSE;
}

static status queue_solve(card_lu *lu, int first, factor_use use, int last, const void *in,
                          void *out, error *err)
{
    const scalar_type type = lu->be->space.type;
    TRY(apply_operator(&lu->placed[first], type, 1, in, gpu_rhs_of(lu->factors), err));
    TRY(gpu_solve_by_factors(lu->factors, use, err));
    return apply_operator(&lu->placed[last], type, 1, gpu_solution_of(lu->factors), out, err);
}

static status solve_in_turn(card_lu *lu, int first, factor_use use, int last, const void *in,
                            void *out, error *err)
{
    mutex_lock(&lu->lock);
    const status result = queue_solve(lu, first, use, last, in, out, err);
    mutex_unlock(&lu->lock);
    return result == UNSUITABLE ? (err->code = DRIVER_ERROR) : result;
}

static status apply(void *context, const void *in, caller_array *out, error *err)
{
    return solve_in_turn(context, LEFT, AS_FACTORED, RIGHT, in, out->data, err);
}

static status apply_transposed(void *context, bool conjugates, const void *in, caller_array *out,
                               error *err)
{
    return solve_in_turn(context, RIGHT, use_for_transpose(context, conjugates), TRANSPOSED_LEFT,
                         in, out->data, err);
}

/* r -= factor B x, and the size of what is left. A NaN stays one. */
static double subtract_product(const csr_matrix *b, double factor, const void *x, void *r)
{
    const scalar_type type = (scalar_type)b->values.element;
    double squares = 0;
    for (int64_t i = 0; i < b->rows; i++) {
        cplx sum = {0, 0};
        for (int64_t k = csr_row_start(b, i), end = csr_row_start(b, i + 1); k < end; k++)
            sum = cplx_add(sum, cplx_multiply(scalar_at(b->values.data, type, k),
                                              scalar_at(x, type, csr_column(b, k))));
        sum = cplx_subtract(scalar_at(r, type, i), cplx_scale(sum, factor));
        set_scalar(r, type, i, sum);
        squares += sum.re * sum.re + sum.im * sum.im;
    }
    return sqrt(squares);
}

static void fill_with_noise(void *x, scalar_type type, int64_t rows, uint32_t random)
{
    for (int64_t i = 0; i < rows; i++) {
        random = 1664525 * random + 1013904223;
        set_real(x, type, i, 0x1p-31 * random - 1);
    }
}

static status solve_from_host(card_lu *lu, factor_use use, const void *rhs, void *x, error *err)
{
    const size_t bytes = lu->be->space.n * scalar_bytes(lu->be->space.type);
    TRY(gpu_upload(lu->be->card, gpu_rhs_of(lu->factors), rhs, bytes, err));
    TRY(gpu_solve_by_factors(lu->factors, use, err));
    return gpu_download(lu->be->card, x, gpu_solution_of(lu->factors), bytes, err);
}

/* A few steps of refinement must solve a system that has a solution. */
static status try_factors(card_lu *lu, array_owner *scratch, const csr_matrix *b, error *err)
{
    const scalar_type type = (scalar_type)b->values.element;
    const size_t bytes = b->rows * scalar_bytes(type);
    void *x, *r;
    TRY(own_array(scratch, (void *)&x, bytes, err));
    TRY(own_array(scratch, (void *)&r, bytes, err));
    memset(r, 0, bytes);
    fill_with_noise(x, type, b->rows, 1);
    const double first = subtract_product(b, -1, x, r);
    double left = first;
    for (int step = 0; step < MOST_REFINEMENTS; step++) {
        TRY(poll_interrupt());
        TRY(solve_from_host(lu, AS_FACTORED, r, x, err));
        left = subtract_product(b, 1, x, r);
        if (left <= (is_single(type) ? 1e-5 : 1e-12) * first)
            return OK;
    }
    return FAIL(UNSUITABLE, "cuDSS's factors leave a residual of %.1e", left / first);
}

/* For real u and v, u . (F v) must equal (F^T u) . v, where F is the inverse that the factors give.
 */
static status try_transpose(card_lu *lu, array_owner *scratch, factor_use use, error *err)
{
    const scalar_type type = lu->be->space.type;
    const int64_t n = lu->be->space.n;
    void *noise[2], *x;
    cplx dots[2] = {{0, 0}, {0, 0}};
    TRY(own_array(scratch, (void *)&x, n * scalar_bytes(type), err));
    for (int i = 0; i < 2; i++) {
        TRY(own_array(scratch, (void *)&noise[i], n * scalar_bytes(type), err));
        fill_with_noise(noise[i], type, n, 1 + i);
    }
    for (int i = 0; i < 2; i++) {
        TRY(solve_from_host(lu, i ? use : AS_FACTORED, noise[i], x, err));
        for (int64_t row = 0; row < n; row++)
            dots[i] = cplx_add(dots[i], cplx_multiply(scalar_at(noise[1 - i], type, row),
                                                      scalar_at(x, type, row)));
    }
    const cplx gap =
        cplx_subtract(dots[0], use == AS_TRANSPOSE ? dots[1] : cplx_conjugate(dots[1]));
    return hypot(gap.re, gap.im) <= cbrt(scalar_epsilon(type)) * hypot(dots[0].re, dots[0].im)
               ? OK
               : FAIL(UNSUITABLE, "cuDSS's transposed solve does not match its factors");
}

status prepare_transposes_on_card(preconditioner *m, bool conjugates, error *err)
{
    card_lu *lu = m->state;
    const factor_use use = use_for_transpose(lu, conjugates);
    if (use == AS_FACTORED)
        return OK;
    array_owner scratch = {0};
    mutex_lock(&lu->lock);
    const status result = try_transpose(lu, &scratch, use, err);
    mutex_unlock(&lu->lock);
    free_arrays(&scratch);
    return result;
}

static status place_sides(card_lu *lu, const csr_matrix *a, error *err)
{
    csr_matrix sides[SIDES];
    TRY(left_and_right(&lu->arrays, a, &lu->pivots, &sides[LEFT], &sides[RIGHT], err));
    TRY(transposed_left(&lu->arrays, a, &lu->pivots, &sides[TRANSPOSED_LEFT], err));
    for (int i = 0; i < SIDES; i++) {
        matrix *side = &lu->sides[i];
        side->form =
            (operator_form){.kind = SPARSE, .name = "M", .matrices = &sides[i], .matrix_count = 1};
        side->type = lu->be->space.type;
        side->n = a->rows;
        side->card = ON_HOST;
        TRY(matrix_accept(side, err));
        TRY(place_operator(&lu->placed[i], &side->form, lu->be, NULL, false, err));
    }
    return OK;
}

/* cuDSS's order may put a weak row first. The root of the rounding then costs the fewest digits (Li
 * and Demmel 2003). Elsewhere a tiny pivot is a singular matrix's. */
static double least_pivot(bool has_weak_rows, scalar_type type)
{
    return has_weak_rows ? sqrt(scalar_epsilon(type)) : is_single(type) ? 1e-5 : 1e-13;
}

static status factor_anew(card_lu *lu, array_owner *scratch, const csr_matrix *a,
                          bool has_weak_rows, bool *is_poor, error *err)
{
    csr_matrix b;
    *is_poor = false;
    gpu_release_factors(lu->factors);
    lu->factors = NULL;
    TRY(arrange(scratch, a, &lu->pivots, &b, err));
    if (lu->pivots.keeps_symmetry)
        TRY(check_hermitian(&b, &lu->is_hermitian));
    const factor_request request = {
        &b, lu->is_hermitian, least_pivot(has_weak_rows, lu->be->space.type), lu->be->threads};
    TRY(gpu_factor(lu->be->card, request, &lu->factors, err));
    const status result = try_factors(lu, scratch, &b, err);
    *is_poor = result == UNSUITABLE;
    return result;
}

static status canonical_copy(array_owner *scratch, matrix *a, const placed_operator *placed,
                             csr_matrix *copy, error *err)
{
    csr_matrix csr;
    TRY(matrix_as_host_csr(a, placed, scratch, &csr, err));
    TRY(require_graph(&csr, err));
    return copy_for_factoring(scratch, &csr, copy, err);
}

static status build(card_lu *lu, array_owner *scratch, matrix *a, const placed_operator *placed,
                    error *err)
{
    csr_matrix canonical;
    bool is_poor = false;
    const vector_space space = {a->type, a->n, 1, placed->be->space.step_work, NULL};
    TRY(gpu_backend_create(space, placed->be->card, false, (launch_caps){0}, &lu->be, err));
    lu->be->threads = placed->be->threads; /* the solver's limit, and a rank's share */
    TRY(canonical_copy(scratch, a, placed, &canonical, err));
    TRY(choose_pivots(&lu->arrays, &canonical, &lu->pivots, err));
    status result = factor_anew(lu, scratch, &canonical, lu->pivots.partners, &is_poor, err);
    if (is_poor && lu->pivots.keeps_symmetry) {
        lu->is_hermitian = false;
        TRY(match_pivots(&lu->arrays, &canonical, &lu->pivots, err));
        result = factor_anew(lu, scratch, &canonical, false, &is_poor, err);
    }
    if (is_poor) /* a matched diagonal can still cancel as the rows before it go */
        result = factor_anew(lu, scratch, &canonical, true, &is_poor, err);
    return result == OK ? place_sides(lu, &canonical, err) : result;
}

void destroy_lu_on_card(preconditioner *m)
{
    card_lu *lu = m->state;
    if (!lu)
        return;
    gpu_release_factors(lu->factors);
    for (int i = 0; i < SIDES; i++) {
        remove_operator(&lu->placed[i]);
        matrix_destroy(&lu->sides[i]);
    }
    if (lu->be)
        lu->be->ops->destroy(lu->be);
    free_arrays(&lu->arrays);
    free(lu);
    m->state = NULL;
}

status analyse_lu_on_card(preconditioner *m, matrix *a, const placed_operator *placed, error *err)
{
    TRY(gpu_require_cudss(placed->be->card, err));
    TRY(allocate(&m->state, sizeof(card_lu), "a preconditioner", err));
    card_lu *lu = memset(m->state, 0, sizeof *lu);
    mutex_init(&lu->lock);
    array_owner scratch = {0};
    const status result = build(lu, &scratch, a, placed, err);
    free_arrays(&scratch);
    if (result != OK) {
        destroy_lu_on_card(m);
        return result == NO_CARD_MEMORY ? (err->code = UNSUITABLE) : result;
    }
    m->inverse.form = (operator_form){.kind = CARD_FUNCTION,
                                      .name = "M",
                                      .apply = apply,
                                      .context = lu,
                                      .apply_transposed = apply_transposed};
    m->inverse.card = placed->be->card;
    return OK;
}

static status refactor(card_lu *lu, array_owner *scratch, matrix *a, const placed_operator *placed,
                       error *err)
{
    csr_matrix canonical, b;
    bool is_hermitian = false;
    TRY(canonical_copy(scratch, a, placed, &canonical, err));
    TRY(arrange(scratch, &canonical, &lu->pivots, &b, err));
    if (lu->is_hermitian)
        TRY(check_hermitian(&b, &is_hermitian));
    if (is_hermitian != lu->is_hermitian)
        return FAIL(UNSUITABLE, "A is no longer symmetric");
    TRY(gpu_refactor(lu->factors, &b, err));
    return try_factors(lu, scratch, &b, err);
}

status refresh_lu_on_card(preconditioner *m, matrix *a, const placed_operator *placed, error *err)
{
    array_owner scratch = {0};
    const status result = refactor(m->state, &scratch, a, placed, err);
    free_arrays(&scratch);
    return result;
}
