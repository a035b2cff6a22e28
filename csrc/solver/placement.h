/* A whole solve: where it runs, and when it moves. */
#ifndef CGPU_SOLVER_PLACEMENT_H
#define CGPU_SOLVER_PLACEMENT_H

#include "cuda/gpu.h"
#include "solver/restarts.h"

typedef enum {
    DEVICE_AUTO,
    DEVICE_CPU,
    DEVICE_CUDA
} device_choice;

typedef struct {
    device_choice device;
    int card; /* or DEFAULT_CARD */
    precision_choice precision;
    bool vendor;
    launch_caps caps;
} solve_options;

typedef struct {
    bool converged;
    bool on_card; /* at the end */
    int card, threads;
    solve_counts counts;
} solve_outcome;

/* Inspects the operators and vectors, and then solves. */
status solve(linear_system *system, solve_request *request, const solve_options *options,
             solve_outcome *outcome, error *err);

/* Blocks until a start has ended. The caller can interrupt it, and is warned if it drags on. */
status wait_for_start(start_goal goal, const caller_hooks *hooks, error *err);

/* Warns of a failed start, once for each cause, unless there is simply no GPU. */
status tolerate_failed_start(const error *failure, const caller_hooks *hooks);

#endif
