#include "solver/restarts.h"

#include "system/clock.h"

/* A single-precision cycle stops here: beyond it, its estimate parts from the true residual. */
#define NARROW_REDUCTION 1e-5
/* A cycle has missed when the true residual exceeds its estimate by this factor. */
#define MISS_FACTOR 2

static const linear_operator *left_preconditioner(const gmres_run *run)
{
    const linear_operator *op = &run->ws->be->system->operators[LEFT_PRECONDITIONER];
    return op->kind == NO_OPERATOR ? NULL : op;
}

/* Forms the true residual of the current x, and keeps track of the best. */
static status measure_residual(gmres_run *run, bool x_is_zero, error *err)
{
    backend *be = run->ws->be;
    const scalar_type type = be->system->type;
    if (x_is_zero)
        TRY(be->ops->convert(be, type, be->b, 1, type, be->residual, err));
    else
        TRY(apply_operator(run->ws, MATRIX, type, be->x[run->current], be->b, be->residual, err));
    TRY(measure_in_place(run->ws, be->residual, &run->start_norm, err));
    run->residual_norm = true_norm(run->start_norm);
    if (run->residual_norm < run->best_norm) {
        run->best_norm = run->residual_norm;
        run->best = run->current;
    }
    return OK;
}

static status precondition_residual(gmres_run *run, error *err)
{
    backend *be = run->ws->be;
    if (!left_preconditioner(run))
        return OK;
    const int exponent = run->start_norm.exponent;
    TRY(apply_operator(run->ws, LEFT_PRECONDITIONER, be->system->type, be->residual, NULL,
                       be->scratch, err));
    TRY(measure_in_place(run->ws, be->scratch, &run->start_norm, err));
    run->start_norm.exponent += exponent;
    return OK;
}

static status prepare_start(gmres_run *run, error *err)
{
    TRY(measure_residual(run, false, err));
    return precondition_residual(run, err);
}

static bool has_converged(const gmres_run *run)
{
    return isfinite(run->best_norm) && run->best_norm <= run->tolerance;
}

status gmres_begin(gmres_run *run, const workspace *ws, const solve_request *request, error *err)
{
    backend *be = ws->be;
    *run = (gmres_run){.request = request,
                       .ws = ws,
                       .best_norm = INFINITY,
                       .tightening = 1,
                       .narrow = be->system->mixed,
                       .fused = be->fuses && !request->hooks.after_step};
    TRY(be->ops->write(be, be->b, request->b, err));
    TRY(measure_residual(run, true, err));
    run->b_norm = run->residual_norm;
    if (!isfinite(run->b_norm))
        return FAIL(BAD_INPUT, "b is too large: its norm overflows");
    run->tolerance = fmax(request->atol, request->rtol * run->b_norm);

    const void *x0 = run->b_norm > 0 ? request->x0 : NULL;
    TRY(be->ops->write(be, be->x[0], x0, err));
    if (!x0 && has_converged(run))
        return OK;
    TRY(precondition_residual(run, err));
    run->inner_tolerance = true_norm(run->start_norm) * fmin(1, run->tolerance / run->b_norm);
    if (!x0)
        return OK;
    run->best_norm = INFINITY;
    return prepare_start(run, err);
}

status gmres_move(gmres_run *run, const workspace *to, error *err)
{
    const backend *from = run->ws->be;
    backend *be = to->be;
    run->ws = to;
    run->fused = be->fuses && !run->request->hooks.after_step;
    TRY(be->ops->write(be, be->b, run->request->b, err));
    TRY(be->ops->write(be, be->x[run->current], from->x[run->current], err));
    if (run->best != run->current)
        TRY(be->ops->write(be, be->x[run->best], from->x[run->best], err));
    return prepare_start(run, err);
}

typedef struct {
    const gmres_run *run;
    pause_test *pause;
    void *pause_context;
    bool paused;
    double next_interrupt_check;
} cycle_watch;

static double steps_left(const gmres_run *run)
{
    const double left = (double)(run->request->maxiter - run->charged);
    return run->request->maxiter_counts_steps ? left : left * run->ws->be->system->restart;
}

static status observe_cycle(void *context, const cycle_state *state, bool *cut)
{
    cycle_watch *watch = context;
    const gmres_run *run = watch->run;
    const caller_hooks *hooks = &run->request->hooks;
    if (hooks->after_step) {
        const double gain = left_preconditioner(run) ? left_preconditioner(run)->gain : 1;
        TRY(hooks->after_step(hooks->context,
                              true_norm(run->start_norm) / run->b_norm / gain * state->estimate));
    }
    const double now = seconds_now();
    if (now >= watch->next_interrupt_check) {
        watch->next_interrupt_check = now + INTERRUPT_CHECK_SECONDS;
        TRY(hooks->check_interrupt(hooks->context));
    }
    if (watch->pause && !watch->paused) {
        const double reachable = run->b_norm * scalar_epsilon(run->ws->be->system->type);
        const double shortfall =
            run->residual_norm * state->estimate / fmax(run->tolerance, reachable);
        watch->paused =
            watch->pause(watch->pause_context, shortfall, steps_left(run) - state->steps);
    }
    *cut = watch->paused && !hooks->after_step; /* such a callback can count a cycle's steps */
    return OK;
}

/* The best x is never overwritten, so a cycle that starts from it writes the other. */
static int next_x(const gmres_run *run)
{
    return run->current == run->best ? 1 - run->best : run->current;
}

static cycle_plan plan_cycle(const gmres_run *run)
{
    const backend *be = run->ws->be;
    const linear_system *system = be->system;
    const scaled_norm norm = run->start_norm;
    const double target = run->inner_tolerance / true_norm(norm);
    return (cycle_plan){
        .state = {.target = run->narrow ? fmax(target, NARROW_REDUCTION) : target,
                  .estimate = 1,
                  .max_steps = (int)fmin(system->restart, steps_left(run)),
                  .careful = run->careful},
        .type = run->narrow ? narrowed(system->type) : system->type,
        .start = left_preconditioner(run) ? be->scratch : be->residual,
        .start_factor = 1 / norm.stored,
        .x_in = be->x[run->current],
        .x_out = be->x[next_x(run)],
        .x_factor = ldexp(norm.stored, norm.exponent + ilogb(system->operators[MATRIX].gain)),
    };
}

static void count_cycle(gmres_run *run, const cycle_state *state)
{
    solve_counts *counts = &run->counts;
    counts->cycles++;
    counts->steps += state->steps;
    counts->narrow_steps += run->narrow ? state->steps : 0;
    counts->fused_steps += run->fused ? state->steps : 0;
    counts->card_steps += run->ws->be->on_host ? 0 : state->steps;
}

/* SciPy's rule. The preconditioned residual only guides a cycle, so its tolerance follows the
 * true residual's shortfall, and tightens each time that meeting it was not enough. */
static void adapt_inner_tolerance(gmres_run *run, double reached)
{
    const double epsilon = scalar_epsilon(run->ws->be->system->type);
    run->tightening = reached <= run->inner_tolerance ? fmax(epsilon, 0.25 * run->tightening)
                                                      : fmin(1, 1.5 * run->tightening);
    run->inner_tolerance = reached * fmin(run->tightening, run->tolerance / run->residual_norm);
}

/* Sets up the next cycle after one that began at `before`. Says whether that one is charged. */
static status judge_cycle(gmres_run *run, const cycle_state *state, double before, bool *charged,
                          error *err)
{
    TRY(precondition_residual(run, err));
    const double after = true_norm(run->start_norm), estimate = before * state->estimate;
    const bool stuck = state->end == CYCLE_BROKE_DOWN || state->end == CYCLE_OUT_OF_RANGE;
    const bool missed = !(after <= MISS_FACTOR * estimate);
    run->careful = run->careful || missed;
    if (!run->narrow) {
        *charged = state->end != CYCLE_RUNNING;
        run->finished = state->end == CYCLE_OUT_OF_RANGE || (stuck && !(after < before));
        adapt_inner_tolerance(run, estimate > 0 ? estimate : after);
        return OK;
    }
    /* A basis that has lost its orthogonality stalls with an honest estimate. */
    const bool degraded = state->careful && state->end == CYCLE_OUT_OF_STEPS;
    run->narrow = !missed && !stuck && !degraded;
    *charged = run->narrow && state->end == CYCLE_OUT_OF_STEPS;
    if (!run->narrow && !(after < before)) {
        run->current = run->best;
        TRY(prepare_start(run, err));
    }
    adapt_inner_tolerance(run, true_norm(run->start_norm));
    return OK;
}

static status report_x(const gmres_run *run, error *err)
{
    backend *be = run->ws->be;
    const solve_request *request = run->request;
    const bool out_of_steps = request->maxiter_counts_steps && run->charged >= request->maxiter;
    if (!request->hooks.after_cycle || out_of_steps)
        return OK;
    TRY(be->ops->read(be, be->x[run->current], request->x, err));
    return request->hooks.after_cycle(request->hooks.context, request->x);
}

static status restart_once(gmres_run *run, cycle_watch *watch, error *err)
{
    const double before = true_norm(run->start_norm);
    cycle_plan plan = plan_cycle(run);
    TRY(run_cycle(run->ws, &plan, run->fused, observe_cycle, watch, err));
    count_cycle(run, &plan.state);
    if (run->fused && plan.state.end == CYCLE_OUT_OF_RANGE) {
        /* Again with a wider range: in full precision, or else stepwise, which can rescale. */
        run->fused = run->narrow;
        run->narrow = false;
        return prepare_start(run, err);
    }
    run->current = next_x(run);
    TRY(measure_residual(run, false, err));
    bool charged = true;
    if (!has_converged(run))
        TRY(judge_cycle(run, &plan.state, before, &charged, err));
    run->charged += run->request->maxiter_counts_steps ? plan.state.steps : charged;
    return charged ? report_x(run, err) : OK;
}

static bool can_go_on(const gmres_run *run)
{
    const double start = true_norm(run->start_norm);
    return !run->finished && !has_converged(run) && run->charged < run->request->maxiter &&
           isfinite(run->residual_norm) && isfinite(start) && start > 0;
}

status gmres_continue(gmres_run *run, pause_test *pause, void *context, error *err)
{
    cycle_watch watch = {.run = run,
                         .pause = pause,
                         .pause_context = context,
                         .next_interrupt_check = seconds_now() + INTERRUPT_CHECK_SECONDS};
    while (can_go_on(run)) {
        if (watch.paused)
            return OK;
        TRY(restart_once(run, &watch, err));
    }
    run->finished = true;
    run->converged = has_converged(run);
    backend *be = run->ws->be;
    return be->ops->read(be, be->x[run->best], run->request->x, err);
}
