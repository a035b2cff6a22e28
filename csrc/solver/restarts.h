/* Restarted GMRES: true residuals, the stopping rules and the choice of precision. */
#ifndef CGPU_SOLVER_RESTARTS_H
#define CGPU_SOLVER_RESTARTS_H

#include "solver/arnoldi.h"

typedef struct {
    int64_t cycles, steps;
    int64_t narrow_steps, fused_steps, card_steps;
    double transfer_seconds;
} solve_counts;

typedef enum {
    NOT_ENDED,
    CONVERGED,
    USED_MAXITER,
    STALLED,
    BROKE_DOWN,
    USED_TIME,
    STOPPED
} solve_end;

/* Told after each step by what factor the residual must still fall, and how many steps are
 * allowed for that. Returns whether the solve should pause. */
typedef bool pause_test(void *context, double shortfall, double steps_left);

/* All that a solve carries between cycles, besides the vectors in its workspace. */
typedef struct {
    const solve_request *request;
    const workspace *ws;
    double b_norm, tolerance;
    int current, best; /* which of the back end's two x */
    double first_norm, residual_norm, best_norm;
    scaled_norm start_norm;  /* of the preconditioned residual, from which a cycle starts */
    double inner_tolerance;  /* for that residual */
    double tightening;       /* the least that a cycle must gain, by SciPy's rule */
    double narrow_reduction; /* at which a single-precision cycle stops */
    bool narrow, careful, fused;
    int vain_cycles; /* in a row */
    solve_end end;
    double deadline;
    struct {
        solve_counts counts;
        double best_norm;
    } mark;          /* since which progress is judged */
    int64_t charged; /* against maxiter */
    solve_counts counts;
} gmres_run;

status gmres_begin(gmres_run *run, const workspace *ws, const solve_request *request, error *err);

/* Runs until the solve has finished and written x, or until `pause`, if given, says so. */
status gmres_continue(gmres_run *run, pause_test *pause, void *context, error *err);

/* Takes a paused solve from the host to another workspace. A copy of `run` can still go on. */
status gmres_move(gmres_run *run, const workspace *to, error *err);

#endif
