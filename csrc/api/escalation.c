/* From one rung to the next. docs/auto.md has the rules. */
#include "api/escalation.h"

#include "api/climber.h"
#include "system/clock.h"

/* Between solves, a change must promise to leave no more than this share of the cost. */
#define WORTH_A_CHANGE 0.8
#define FEWEST_STEPS_FOR_CG 1000 /* that maxiter allows */
#define SERVED_BEFORE "it served the last solve"

static job_size size_of_job(const cgpu_solver *s)
{
    const rank_link *ranks = s->space.ranks;
    return (job_size){
        .rows = (double)(ranks ? ranks->most_rows : s->space.n),
        .entries = (double)(ranks ? ranks->most_entries : product_work(&s->a.form, s->space.n)),
        .restart = s->restart,
        .is_complex = is_complex(s->space.type),
        .may_use_cg = chooses_method(s),
        .is_recurrence = names_recurrence(s)};
}

bool are_of_like_size(const cgpu_solver *one, const cgpu_solver *other)
{
    const double mine = size_of_job(one).entries, theirs = size_of_job(other).entries;
    return mine <= 2 * theirs && theirs <= 2 * mine;
}

static double steps_in_budget(const climber *c)
{
    const double unit = c->runs.request->maxiter_counts_steps ? 1 : c->job.restart;
    return unit * (double)budget_left(&c->runs);
}

static status look_at_matrix(climber *c, error *err)
{
    cgpu_solver *s = c->runs.s;
    const caller_hooks *hooks = &c->runs.request->hooks;
    TRY(solver_set_up(s, hooks, err));
    const double began = seconds_now();
    status result = find_traits(&s->a, &workspace_of(s)->system.a, &s->known.traits, err);
    s->set_up_seconds += seconds_now() - began;
    if (is_card_failure(result) && !s->space.ranks) {
        TRY(solver_fall_back(s, result, hooks, err));
        return look_at_matrix(c, err);
    }
    s->known.has_traits = result == OK;
    s->known.are_traits_old = false;
    return result;
}

/* All since the last charge, so that choosing a rung is counted as well as building it. */
static void charge_set_up(climber *c, cgpu_attempt *attempt)
{
    attempt->setup_seconds += c->runs.s->set_up_seconds - c->listed_set_up;
    c->listed_set_up = c->runs.s->set_up_seconds;
}

static status try_rung(climber *c, rung which, const char *why, bool *is_adopted, error *err)
{
    cgpu_solver *s = c->runs.s;
    cgpu_attempt *attempt = open_attempt(c->log, rung_names[which], why, c->runs.total->residual);
    const preconditioning next = {.how = find_recipe(s->handle, rung_names[which])};
    c->changes++;
    if (chooses_method(s) && which == RUNG_AMG && suits_cg(which, &s->known))
        s->method = CGPU_METHOD_CG; /* or GMRES would take the memory for its directions */
    c->price_so_far += quote_for(which, c->job, &s->known).set_up;
    TRY(try_adopting(&c->runs, next, is_adopted, err));
    charge_set_up(c, attempt);
    if (*is_adopted) {
        c->attempt = attempt;
        return OK;
    }
    note_refusal(attempt, err);
    if (c->runs.total->end != USED_TIME) {
        s->known.rungs[which].is_refused = true;
        s->known.rungs[which].failures++;
    }
    return OK;
}

/* Goes through the offers under `worth` until one is built. */
static status move_on(climber *c, double digits, bool is_in_a_loop, double worth, bool *has_moved,
                      error *err)
{
    const experience *known = &c->runs.s->known;
    for (*has_moved = false; !*has_moved;) {
        offer next;
        TRY(find_offer(c, digits, is_in_a_loop, worth, &next, err));
        if (next.which == RUNGS || c->runs.total->end == USED_TIME)
            return OK;
        const char *why = is_in_a_loop ? "later solves will share its set-up"
                          : next.which == present_rung(c->runs.s) ? "it was built for older values"
                          : known->rungs[next.which].steps_for_a_digit > 0
                              ? "it did better before"
                              : quote_for(next.which, c->job, known).why;
        TRY(try_rung(c, next.which, why, has_moved, err));
    }
    return OK;
}

/* What another rung must cost less than, between solves; 0 if there is nothing to go by. */
static double worth_between_solves(const climber *c)
{
    const cgpu_solver *s = c->runs.s;
    const rung which = present_rung(s);
    const double rate = s->known.rungs[which].steps_for_a_digit, digits = s->known.last_digits;
    if (!(rate > 0 && digits > 0) || s->m.is_stale)
        return 0;
    const double step = quote_for(which, c->job, &s->known).step;
    return WORTH_A_CHANGE * (step * rate * digits + upkeep_of(c, which));
}

static status choose_first(climber *c, error *err)
{
    cgpu_solver *s = c->runs.s;
    const experience *known = &s->known;
    const bool is_new = !known->has_traits;
    if (is_new)
        TRY(look_at_matrix(c, err));
    c->listed_set_up = s->set_up_seconds;
    double on_cpus = !solver_expects_card(s);
    TRY(ranks_add(s->space.ranks, &on_cpus, 1));
    c->job.on_card = on_cpus == 0;

    const rung which = present_rung(s);
    const double rate = known->rungs[which].steps_for_a_digit;
    const quote present = quote_for(which, c->job, known);
    bool has_moved = false;
    if (which == RUNG_NONE && rate == 0 && first_rung(c->job, &known->traits) == RUNG_JACOBI &&
        is_available(c, RUNG_JACOBI)) {
        TRY(try_rung(c, RUNG_JACOBI, quote_for(RUNG_JACOBI, c->job, known).why, &has_moved, err));
    } else if (worth_between_solves(c) > 0) {
        c->is_spent[which] = true; /* a refresh has its own rule for building anew */
        TRY(move_on(c, known->last_digits, true, worth_between_solves(c), &has_moved, err));
        c->is_spent[which] = false;
    }
    if (!has_moved)
        c->attempt = open_attempt(c->log, rung_names[which],
                                  known->solves > 0 ? SERVED_BEFORE : present.why, 0);
    return OK;
}

static status run_with_true_cokernel(climber *c, bool is_last, error *err)
{
    cgpu_solver *s = c->runs.s;
    bool is_refuted;
    c->runs.request->cokernel = s->known.has_cokernel ? likely_cokernel(s) : (null_vectors){0};
    c->is_too_slow = false;
    c->steps_for_a_digit = MOST_STEPS_FOR_A_DIGIT;
    TRY(run_once(&c->runs, is_last, err));
    TRY(confirm_cokernel(c, &is_refuted, err));
    if (!is_refuted)
        return OK;
    if (budget_left(&c->runs) > 0 && c->runs.total->end != STOPPED) {
        note_run(c->attempt, &c->runs.last, 0);
        return run_with_true_cokernel(c, is_last, err);
    }
    c->runs.total->least_residual = 0;
    return OK;
}

static bool may_be_singular(const cgpu_solver *s)
{
    return s->null_space.count > 0 || share_that(&s->known.traits, SUMS_TO_ZERO) == 1;
}

/* The residual of GMRES never rises. So it makes every last run and every short one, and tells
 * whether a singular system has a solution. */
static void choose_method(climber *c, bool is_last)
{
    cgpu_solver *s = c->runs.s;
    solve_request *request = c->runs.request;
    const bool has_room = !is_last && steps_in_budget(c) >= FEWEST_STEPS_FOR_CG;
    request->has_other_method = chooses_method(s) && has_room && !request->hooks.after_cycle &&
                                (present_rung(s) == RUNG_AMG || !may_be_singular(s)) &&
                                suits_cg(present_rung(s), &s->known);
    if (chooses_method(s))
        s->method = request->has_other_method ? CGPU_METHOD_CG : CGPU_METHOD_GMRES;
    c->attempt->method = s->method;
}

/* It is not held against CG that another rung would be sooner. */
static bool has_cg_failed(const climber *c)
{
    const solve_outcome *run = &c->runs.last;
    return c->runs.request->has_other_method && is_stuck(&c->runs) && !is_at_least_residual(c) &&
           (run->is_unsuited || may_be_singular(c->runs.s) ||
            (!c->is_too_slow && run->end != USED_MAXITER));
}

static void turn_to_gmres(climber *c)
{
    cgpu_solver *s = c->runs.s;
    const rung present = present_rung(s);
    /* With a diagonal M or none, it is A that has failed. */
    for (rung which = 0; which < RUNGS; which++)
        s->known.refutes_cg[which] |= which == present || present < RUNG_AMG;
    note_unsuited_method(c->attempt);
    c->attempt = open_attempt(c->log, rung_names[present], "GMRES needs no symmetry, and no sign",
                              c->runs.total->residual);
}

static status run_rung(climber *c, bool is_last, error *err)
{
    cgpu_solver *s = c->runs.s;
    solve_request *request = c->runs.request;
    const solve_outcome *run = &c->runs.last;
    choose_method(c, is_last);
    request->pace = is_last ? (pace_judge){0} : pace_judge_of(c);
    const double began = seconds_now() - s->set_up_seconds;
    TRY(run_with_true_cokernel(c, is_last, err));
    c->attempt->solve_seconds += seconds_now() - s->set_up_seconds - began;
    note_run(c->attempt, run, c->is_too_slow ? c->steps_for_a_digit * c->digits_left : 0);

    const rung which = present_rung(s);
    rung_record *record = &s->known.rungs[which];
    const double steps = (double)run->counts.steps;
    c->price_so_far += steps * quote_for(which, c->job, &s->known).step;
    if (has_cg_failed(c)) {
        turn_to_gmres(c);
        return run_rung(c, is_last, err);
    }
    const double digits = digits_gained(run);
    if (run->end == CONVERGED && digits >= 0.5 && !s->m.is_stale)
        *record = (rung_record){.steps_for_a_digit = steps / digits};
    if (is_last || !is_stuck(&c->runs) || is_outdated(s) || is_at_least_residual(c))
        return OK;
    record->steps_for_a_digit = c->steps_for_a_digit;
    record->failures++;
    const bool has_stalled = run->end != USED_MAXITER && !c->is_too_slow;
    c->is_spent[which] = has_stalled || (which == RUNG_LU && c->is_too_slow) ||
                         !(c->steps_for_a_digit * c->digits_left <= steps_in_budget(c));
    c->has_lu_failed |=
        which == RUNG_LU && run->end != USED_MAXITER && !run->is_unsuited && !s->space.ranks;
    return OK;
}

static status finish_at_floor(climber *c, bool may_reach, error *err)
{
    solve_outcome *total = c->runs.total;
    total->end = STALLED;
    if (may_reach)
        TRY(run_rung(c, true, err));
    total->is_held_by_rounding = total->end != CONVERGED;
    return OK;
}

/* With the rung that gained most for its price. */
static status finish_with_fastest(climber *c, error *err)
{
    cgpu_solver *s = c->runs.s;
    offer best = {present_rung(s), INFINITY};
    for (rung which = 0; which < RUNGS; which++) {
        const rung_record *record = &s->known.rungs[which];
        const double price = record->steps_for_a_digit * quote_for(which, c->job, &s->known).step;
        if (price > 0 && !record->is_refused && price < best.price)
            best = (offer){which, price};
    }
    bool is_adopted;
    if (best.which != present_rung(s))
        TRY(try_rung(c, best.which, "nothing else did better", &is_adopted, err));
    return run_rung(c, true, err);
}

/* Complete factors lose nothing by starting afresh. Across ranks they are only those of blocks. */
static status move_on_after_run(climber *c, bool *has_moved, error *err)
{
    const cgpu_solver *s = c->runs.s;
    solve_request *request = c->runs.request;
    const bool may_start_afresh =
        !s->space.ranks && c->first_guess.data != request->x.data && may_have_inflated_x(c);
    TRY(move_on(c, c->digits_left, false, c->has_lu_failed ? c->price_so_far : INFINITY, has_moved,
                err));
    bool is_too_large = false;
    if (may_start_afresh && *has_moved && present_rung(s) == RUNG_LU)
        TRY(check_size_of_x(c, &is_too_large, err));
    if (is_too_large)
        request->x0 = c->first_guess;
    return OK;
}

static status climb(climber *c, error *err)
{
    cgpu_solver *s = c->runs.s;
    solve_outcome *total = c->runs.total;
    TRY(choose_first(c, err));
    for (bool has_moved = true; has_moved;) {
        TRY(run_rung(c, false, err));
        if (!is_stuck(&c->runs) || is_at_least_residual(c))
            return OK;
        bool is_held, may_reach, has_cokernel;
        TRY(check_cokernel(c, &has_cokernel, err));
        const rung which = present_rung(s);
        if (has_cokernel && which != RUNG_NONE && which != RUNG_JACOBI) {
            s->known.rungs[which] = (rung_record){0}; /* it deserves another run */
            c->is_spent[which] = c->has_lu_failed = false;
            continue;
        }
        TRY(check_rounding(c, &is_held, &may_reach, err));
        if (is_held)
            return finish_at_floor(c, may_reach, err);
        TRY(check_empty_rows(c, err));
        /* With no solution, a better x is not worth a longer search. */
        if (is_at_least_residual(c) || (least_residual(c) > 0 && c->changes > 1))
            return OK;
        if (s->known.are_traits_old)
            TRY(look_at_matrix(c, err));
        if (total->end == USED_MAXITER && !is_outdated(s) && !c->is_spent[present_rung(s)])
            continue; /* it is still the cheapest, and the rest of maxiter will do */
        TRY(move_on_after_run(c, &has_moved, err));
    }
    if (total->end == USED_TIME || c->has_lu_failed)
        return OK;
    return finish_with_fastest(c, err);
}

status solve_escalating(cgpu_solver *s, solve_request *request, solve_outcome *outcome,
                        attempt_log *log, error *err)
{
    climber c = {.runs = begin_runs(s, request, outcome),
                 .log = log,
                 .first_guess = request->x0,
                 .job = size_of_job(s)};
    const status result = climb(&c, err);
    request->pace = (pace_judge){0};
    request->has_other_method = false;
    TRY(result);
    charge_set_up(&c, c.attempt);
    s->known.solves++;
    s->known.last_digits =
        outcome->end == CONVERGED && outcome->counts.steps > 0 ? digits_gained(outcome) : 0;
    outcome->least_residual = least_residual(&c);
    outcome->defeats_lu = c.has_lu_failed && outcome->end != CONVERGED;
    if (outcome->least_residual > 0 && (outcome->end == CONVERGED || is_stuck(&c.runs))) {
        outcome->end = STALLED;
        note_least_residual(c.attempt);
    }
    return OK;
}

status keeps_its_choice(cgpu_solver *s, solve_request *request, int64_t to_come, bool *keeps,
                        error *err)
{
    solve_outcome none;
    climber c = {.runs = begin_runs(s, request, &none), .job = size_of_job(s)};
    c.job.on_card = solver_expects_card(s);
    c.is_spent[present_rung(s)] = true;
    /* A price counts as many solves to come as there have been, and these are certain. */
    s->known.solves = fmax(s->known.solves, (double)to_come - 1);
    offer next = {RUNGS, 0};
    if (worth_between_solves(&c) > 0)
        TRY(find_offer(&c, s->known.last_digits, true, worth_between_solves(&c), &next, err));
    *keeps = s->known.has_traits && next.which == RUNGS;
    return OK;
}

void repeat_choice(const cgpu_solver *s, solve_request *request)
{
    request->cokernel = s->known.has_cokernel ? likely_cokernel(s) : (null_vectors){0};
    request->has_other_method = chooses_method(s) && s->method != CGPU_METHOD_GMRES;
}

void note_repeated_choice(cgpu_solver *s, const solve_outcome *run, double seconds,
                          attempt_log *log)
{
    cgpu_attempt *attempt = open_attempt(log, rung_names[present_rung(s)], SERVED_BEFORE, 0);
    attempt->method = s->method;
    attempt->solve_seconds = seconds;
    note_run(attempt, run, 0);
    s->known.solves++;
}
