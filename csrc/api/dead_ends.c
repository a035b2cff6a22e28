/* Systems with no solution, and tolerances that rounding forbids. */
#include "api/climber.h"
#include "krylov/floors.h"
#include "krylov/null_space.h"
#include "sparse/column_sums.h"

/* In units of the rounding floor: a residual that is held up by it, and a hopeless tolerance. */
#define NEAR_FLOOR 8
#define FAR_BELOW_FLOOR 0.1
/* Complete factors that gain less have met a system with no solution. */
#define MOST_LEFT_BY_LU 1e-2

null_vectors likely_cokernel(const cgpu_solver *s)
{
    return s->null_space.count > 0 ? s->null_space : (null_vectors){.count = 1};
}

double least_residual(const climber *c)
{
    return fmax(c->runs.total->least_residual, c->on_empty_rows);
}

bool is_at_least_residual(const climber *c)
{
    return c->runs.total->residual <= NEAR_LEAST_RESIDUAL * least_residual(c);
}

static bool is_hard(const climber *c)
{
    return c->changes > 1 || !c->is_too_slow || c->has_lu_failed;
}

/* The check takes two products, so an ordinary change of rung does without it. */
status check_cokernel(climber *c, bool *is_found, error *err)
{
    cgpu_solver *s = c->runs.s;
    experience *known = &s->known;
    const bool is_likely = share_that(&known->traits, SUMS_TO_ZERO) == 1 || s->null_space.count > 0;
    *is_found = false;
    if (known->has_tested_cokernel || !(is_likely || is_hard(c)))
        return OK;
    TRY(test_cokernel(workspace_of(s), likely_cokernel(s), is_found, err));
    known->has_tested_cokernel = true;
    known->has_cokernel = *is_found;
    return OK;
}

/* That check weighs the columns by their size, so a few large ones can hide the rest. */
status confirm_cokernel(climber *c, bool *is_refuted, error *err)
{
    cgpu_solver *s = c->runs.s;
    experience *known = &s->known;
    *is_refuted = false;
    if (!(c->runs.last.least_residual > 0) || known->is_cokernel_confirmed || s->space.ranks)
        return OK;
    const null_vectors likely = likely_cokernel(s);
    bool holds;
    TRY(is_orthogonal_to_columns(&s->a, &workspace_of(s)->system.a, likely.entries, likely.count,
                                 &holds, err));
    known->has_cokernel = known->is_cokernel_confirmed = holds;
    *is_refuted = !holds;
    return OK;
}

status check_empty_rows(climber *c, error *err)
{
    const solve_outcome *total = c->runs.total;
    double norm = 0;
    if (c->has_checked_rows || !is_hard(c))
        return OK;
    c->has_checked_rows = true;
    TRY(find_part_on_empty_rows(workspace_of(c->runs.s), &norm, err));
    if (norm > total->tolerance) {
        c->on_empty_rows = norm / total->b_norm;
        c->runs.request->atol = NEAR_LEAST_RESIDUAL * norm;
    }
    return OK;
}

/* Incomplete factors can make x huge, and with it the rounding, which another rung might undo. */
status check_rounding(climber *c, bool *is_held, bool *may_reach, error *err)
{
    cgpu_solver *s = c->runs.s;
    const solve_outcome *total = c->runs.total;
    const rung which = present_rung(s);
    const double most =
        fmax(100 * sqrt(scalar_epsilon(s->space.type)), which == RUNG_LU ? MOST_LEFT_BY_LU : 0);
    *is_held = false;
    if (total->residual > most || total->scaled_residual > 0 || which == RUNG_ILU0 ||
        which == RUNG_ILUT)
        return OK;
    const workspace *ws = workspace_of(s);
    double floor;
    TRY(find_rounding_floor(ws, ws->x[total->best], &floor, err));
    *is_held = total->residual * total->b_norm <= NEAR_FLOOR * floor;
    *may_reach = total->tolerance > FAR_BELOW_FLOOR * floor;
    return OK;
}

/* CG that is only slow does no harm. */
bool may_have_inflated_x(const climber *c)
{
    return is_hard(c) || !c->runs.request->has_other_method;
}

/* On a singular matrix, an earlier rung may have made x so large that its rounding is in the way.
 * The set-up since may have moved to another device, so x comes from the caller's array. */
status check_size_of_x(climber *c, bool *is_too_large, error *err)
{
    const workspace *ws = workspace_of(c->runs.s);
    backend *be = ws->system.be;
    double floor;
    TRY(be->ops->write(be, ws->x[0], c->runs.request->x, be->space.n, err));
    TRY(find_rounding_floor(ws, ws->x[0], &floor, err));
    *is_too_large = NEAR_FLOOR * floor > c->runs.total->tolerance;
    return OK;
}
