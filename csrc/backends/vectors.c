#include "backends/vectors.h"

#include <stdlib.h>

#include "backends/ranks.h"
#include "system/team.h"

enum {
    NOISE_PIECE_ROWS = 1 << 13
};

status project(backend *be, vectors basis, const void *w, cplx *dots, error *err)
{
    for (int first = 0; first < basis.count; first += MOST_PROJECTED) {
        const vectors part = {vector_at(be, basis.data, basis.type, first), basis.type,
                              (int)smaller(MOST_PROJECTED, basis.count - first)};
        TRY(be->ops->project(be, part, w, dots + first, err));
        TRY(ranks_add_dots(be->space.ranks, dots + first, part.count, basis.type));
    }
    return OK;
}

status subtract(backend *be, vectors basis, const cplx *weights, double factor, const void *in,
                void *out, double *squares, error *err)
{
    TRY(be->ops->subtract(be, basis, weights, factor, in, out, squares, err));
    return squares ? ranks_add(be->space.ranks, squares, 1) : OK;
}

/* Two tries span a type's whole range; after them, the vector is zero or not finite. */
status project_in_range(backend *be, vectors basis, cplx *dots, int *exponent, error *err)
{
    void *w = vector_at(be, basis.data, basis.type, basis.count - 1);
    const int stride = is_single(basis.type) ? 80 : 600;
    *exponent = 0;
    for (int tries = 0;; tries++) {
        TRY(project(be, basis, w, dots, err));
        const double squares = dots[basis.count - 1].re;
        if (tries == 2 || squares_in_range(basis.type, squares))
            return OK;
        const int shift = squares < 1 ? -stride : stride;
        TRY(be->ops->convert(be, basis.type, w, ldexp(1, -shift), basis.type, w, err));
        *exponent += shift;
    }
}

status measure_in_place(backend *be, void *vector, scaled_norm *norm, error *err)
{
    cplx squares = {0, 0};
    TRY(project_in_range(be, (vectors){vector, be->space.type, 1}, &squares, &norm->exponent, err));
    norm->stored = sqrt(squares.re);
    return OK;
}

status copy_vector(backend *be, const void *in, void *out, error *err)
{
    return be->ops->convert(be, be->space.type, in, 1, be->space.type, out, err);
}

status scale_entries(backend *be, const void *scale, double factor, const void *in, void *out,
                     error *err)
{
    const product_terms terms = {.in = in, .scale = scale, .out = out, .weight = factor};
    return be->ops->multiply(be, (matrix_ref){.rows = be->space.n}, be->space.type, terms, err);
}

/* state -> factor state + term: one step of a linear congruential generator, or many. */
typedef struct {
    uint64_t factor, term;
} congruence;

static const congruence mmix_step = {6364136223846793005U, 1442695040888963407U}; /* Knuth's */

/* By squaring (Brown 1994), so that each thread can begin at its own rows. */
static uint64_t state_after(uint64_t state, int64_t steps)
{
    for (congruence leap = mmix_step; steps > 0; steps /= 2) {
        if (steps % 2)
            state = leap.factor * state + leap.term;
        leap = (congruence){leap.factor * leap.factor, (leap.factor + 1) * leap.term};
    }
    return state;
}

typedef struct {
    const vector_space *space;
    unsigned seed;
    void *out;
} noise_job;

static void draw_piece(void *context, int piece)
{
    const noise_job *job = context;
    const int64_t first = (int64_t)piece * NOISE_PIECE_ROWS;
    uint64_t state = state_after(job->seed, first);
    for (int64_t row = first; row < smaller(first + NOISE_PIECE_ROWS, job->space->n); row++) {
        state = state * mmix_step.factor + mmix_step.term;
        const double uniform = (double)(int64_t)state * 0x1p-63;
        set_real(job->out, job->space->type, row, uniform + copysign(1, uniform));
    }
}

status write_noise(backend *be, void *vector, unsigned seed, error *err)
{
    const int64_t n = be->space.n;
    noise_job job = {&be->space, seed, NULL};
    TRY(allocate(&job.out, vector_bytes(be), "a vector", err));
    for_each_piece(be->threads, (int)divide_up(n, NOISE_PIECE_ROWS), draw_piece, &job);
    const status result = be->ops->write(be, vector, (caller_array){.data = job.out}, n, err);
    free(job.out);
    return result;
}
