/* The state of one solve under M="auto", which escalation.c shares with its three helpers. */
#ifndef CGPU_API_CLIMBER_H
#define CGPU_API_CLIMBER_H

#include "api/attempts.h"
#include "api/runs.h"

#define MOST_STEPS_FOR_A_DIGIT 1e9

typedef struct {
    double steps, digits_left;
} pace_mark;

typedef struct {
    run_series runs;
    attempt_log *log;
    cgpu_attempt *attempt; /* the present one */
    caller_array first_guess;
    job_size job;
    bool is_spent[RUNGS]; /* in this solve */
    int changes;
    double on_empty_rows; /* the share of b, if that exceeds the tolerance */
    bool has_checked_rows, has_lu_failed;
    double price_so_far;
    double listed_set_up; /* the solver's set_up_seconds when an attempt was last charged */

    /* Of the present run. Its rate is that since a quarter to a half of the way. */
    pace_mark older, newer;
    double earlier_steps_for_a_digit, steps_for_a_digit, digits_left;
    bool is_too_slow;
} climber;

static inline rung present_rung(const cgpu_solver *s)
{
    rung which = RUNGS - 1;
    while (which != RUNG_NONE && strcmp(rung_names[which], s->m.how.name) != 0)
        which--;
    return which;
}

/* Built for other values. It may be built anew, and its pace says nothing of its rung. */
static inline bool is_outdated(const cgpu_solver *s)
{
    return s->m.is_stale || s->m.is_refreshed;
}

/* ---- offers.c: which rung is the cheapest ---- */

typedef struct {
    rung which; /* RUNGS if there is none */
    double price;
} offer;

bool is_available(const climber *c, rung which);

/* Infinite for one that has been tried, or is not available. */
double price_of_first_try(const climber *c, rung which, double digits);

/* For each solve, where new values keep coming. */
double upkeep_of(const climber *c, rung which);

/* The best other rung for gaining so many digits, if its price is under `worth`. */
status find_offer(climber *c, double digits, bool is_in_a_loop, double worth, offer *best,
                  error *err);

/* ---- pace.c: when to leave the present one ---- */

pace_judge pace_judge_of(climber *c);

/* ---- dead_ends.c: when no other could help. The checks are for after a run that is stuck. ---- */

null_vectors likely_cokernel(const cgpu_solver *s);
status check_cokernel(climber *c, bool *is_found, error *err);
status check_empty_rows(climber *c, error *err);
bool may_have_inflated_x(const climber *c);
status check_size_of_x(climber *c, bool *is_too_large, error *err);

/* After any run, before its word that there is no solution is believed. */
status confirm_cokernel(climber *c, bool *is_refuted, error *err);

/* Whether rounding holds the residual up, and if so whether it may yet meet the tolerance. */
status check_rounding(climber *c, bool *is_held, bool *may_reach, error *err);

/* 0 unless there is known to be no solution. */
double least_residual(const climber *c);
bool is_at_least_residual(const climber *c);

#endif
