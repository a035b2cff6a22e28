/* The small dense side of an Arnoldi cycle: Gram-Schmidt's bookkeeping, the Givens update and
 * the stopping test. The generic cycle and the fused kernel both run this code.
 *
 * No sweep is spent on normalising. A subtraction scales its result by the norm that Pythagoras
 * predicts, and the norm that it then measures corrects the coefficients from there on.
 *
 * A function that takes `first` and `stride` shares its loop among the lanes of a warp; the host
 * passes 0 and 1. */
#ifndef CGPU_SOLVER_HESSENBERG_H
#define CGPU_SOLVER_HESSENBERG_H

#include "solver/scalar.h"

typedef enum {
    CYCLE_RUNNING,
    CYCLE_REACHED_TARGET,
    CYCLE_OUT_OF_STEPS,
    CYCLE_BROKE_DOWN,   /* the Krylov space closed */
    CYCLE_OUT_OF_RANGE, /* a product was not finite, or too far from 1 for the fused kernel */
} cycle_end;

typedef struct {
    double target;   /* stop at this estimate */
    double estimate; /* the residual, relative to the one at the cycle's start */
    int max_steps;
    int steps;
    int columns; /* the steps that enter the solution: a singular last one does not */
    int careful; /* take the second Gram-Schmidt pass by the textbook rule */
    cycle_end end;
} cycle_state;

/* Arrays of restart + 1 entries each. */
typedef struct {
    cplx *column; /* the newest column of H, then of its triangular factor R */
    cplx *sine;
    cplx *rhs; /* the rotated right-hand side, then the solution */
    double *cosine;
    double *inverse_norm; /* of each stored basis vector */
} hessenberg;

/* The vector being orthogonalised. */
typedef struct {
    double unit;      /* its true size over its stored size */
    double norm;      /* true, before the first pass */
    double before;    /* stored squares before this pass */
    double predicted; /* stored squares that this pass should leave, before `factor` */
    double factor;    /* what this pass scales its result by */
} candidate;

SHARED_FUNCTION size_t hessenberg_bytes(int restart)
{
    return ((size_t)restart + 1) * (3 * sizeof(cplx) + 2 * sizeof(double));
}

SHARED_FUNCTION hessenberg hessenberg_at(void *memory, int restart)
{
    const size_t entries = (size_t)restart + 1;
    hessenberg h;
    h.column = (cplx *)memory;
    h.sine = h.column + entries;
    h.rhs = h.sine + entries;
    h.cosine = (double *)(h.rhs + entries);
    h.inverse_norm = h.cosine + entries;
    return h;
}

/* R is packed by columns. This is where one starts, and the size of all those before it. */
SHARED_FUNCTION size_t triangle_offset(int column)
{
    return (size_t)column * ((size_t)column + 1) / 2;
}

SHARED_FUNCTION void hessenberg_begin(const hessenberg *h)
{
    h->rhs[0] = cplx_of(1, 0);
    h->inverse_norm[0] = 1;
}

/* Adds a pass's dot products to the column, and turns them into the coefficients to subtract.
 * Returns the squares that they account for. */
SHARED_FUNCTION double record_projection(const hessenberg *h, cplx *dots, int count, double unit,
                                         bool first_pass, int first, int stride)
{
    double projected = 0;
    for (int i = first; i < count; i += stride) {
        const cplx along = cplx_scale(dots[i], h->inverse_norm[i]);
        const cplx entry = cplx_scale(along, unit);
        h->column[i] = first_pass ? entry : cplx_add(h->column[i], entry);
        dots[i] = cplx_scale(along, h->inverse_norm[i]);
        projected += along.re * along.re + along.im * along.im;
    }
    return projected;
}

/* One pass is enough while it leaves this share of the squares: 0.1 of the norm. */
#define SAFE_REMAINDER 0.01
#define CAREFUL_REMAINDER 0.5

SHARED_FUNCTION void plan_subtraction(candidate *w, double unit, double squares, double projected,
                                      bool first_pass)
{
    if (first_pass)
        w->norm = unit * sqrt(squares);
    w->before = squares;
    w->predicted = squares - projected;
    w->factor = squares > 0 ? 1 / sqrt(fmax(w->predicted, SAFE_REMAINDER * squares)) : 1;
    w->unit = unit / w->factor;
}

/* Pythagoras is off by as much as the basis has lost of its orthogonality. GMRES bears a loss of
 * about sqrt(epsilon); from there on the cycle turns careful. */
SHARED_FUNCTION bool needs_second_pass(cycle_state *cycle, const candidate *w, scalar_type type,
                                       double squares)
{
    const double left = squares / (w->factor * w->factor);
    if (left < SAFE_REMAINDER * w->before)
        return squares > 0;
    if (fabs(left - w->predicted) > (is_single(type) ? 0x1p-7 : 0x1p-26) * left)
        cycle->careful = 1;
    return cycle->careful && left < CAREFUL_REMAINDER * w->before;
}

/* Rotates the finished column into R, and decides whether the cycle goes on. */
SHARED_FUNCTION void finish_step(cycle_state *cycle, const hessenberg *h, const candidate *w,
                                 scalar_type type, double squares)
{
    const int step = cycle->steps++;
    const double noise = scalar_epsilon(type) * w->norm;
    const double stored_norm = sqrt(squares);
    const bool closed = !(w->unit * stored_norm > noise);
    const double below = closed ? 0 : w->unit * stored_norm;
    h->inverse_norm[step + 1] = closed ? 0 : 1 / stored_norm;

    cplx pivot = h->column[0];
    for (int i = 0; i < step; i++) {
        const cplx next = h->column[i + 1], sine = h->sine[i];
        h->column[i] = cplx_add(cplx_scale(pivot, h->cosine[i]), cplx_multiply(sine, next));
        pivot = cplx_subtract(cplx_scale(next, h->cosine[i]),
                              cplx_multiply(cplx_conjugate(sine), pivot));
    }
    const double size = hypot(pivot.re, pivot.im), diagonal = hypot(size, below);
    if (!(diagonal > 4 * noise)) {
        cycle->end = CYCLE_BROKE_DOWN;
        return;
    }
    const cplx phase = size > 0 ? cplx_of(pivot.re / size, pivot.im / size) : cplx_of(1, 0);
    const double shrink = below / diagonal;
    h->cosine[step] = size / diagonal;
    h->sine[step] = cplx_scale(phase, shrink);
    /* R's diagonal is stored inverted, for the back-substitution. */
    h->column[step] = cplx_scale(cplx_conjugate(phase), 1 / diagonal);
    h->rhs[step + 1] = cplx_scale(cplx_multiply(cplx_conjugate(h->sine[step]), h->rhs[step]), -1);
    h->rhs[step] = cplx_scale(h->rhs[step], h->cosine[step]);

    cycle->columns = step + 1;
    cycle->estimate *= shrink;
    if (closed)
        cycle->end = CYCLE_BROKE_DOWN;
    else if (cycle->estimate <= cycle->target)
        cycle->end = CYCLE_REACHED_TARGET;
    else if (cycle->steps == cycle->max_steps)
        cycle->end = CYCLE_OUT_OF_STEPS;
}

/* One column of the back-substitution, to be called from the last to the first. Returns the
 * weight of that column's stored basis vector in the solution. */
SHARED_FUNCTION cplx eliminate_column(const hessenberg *h, const cplx *triangle, int column,
                                      int first, int stride)
{
    const cplx *entries = triangle + triangle_offset(column);
    const cplx weight = cplx_multiply(h->rhs[column], entries[column]);
    for (int i = first; i < column; i += stride)
        h->rhs[i] = cplx_subtract(h->rhs[i], cplx_multiply(entries[i], weight));
    return cplx_scale(weight, h->inverse_norm[column]);
}

#endif
