#include "solver/placement.h"

#include <stdatomic.h>
#include <stdio.h>

#include "cpu/cpu.h"
#include "solver/forecast.h"
#include "solver/inspect.h"
#include "system/clock.h"
#include "system/threads.h"

enum {
    MIXED_FROM_UNKNOWNS = 5000,
    /* With less work in a step, a card's barriers cost more than the CPU's whole step. */
    CARD_FROM_STEP_WORK = 150000,
};

/* "auto" starts the driver once a solve has run this long and expects to need this much more. */
#define START_AFTER_SECONDS 0.005
#define START_IF_REMAINING_SECONDS 0.15
/* What moving to a ready card costs, on a slow bus. */
#define MOVE_SECONDS 0.002
#define MOVE_BYTES_PER_SECOND 8e9
#define USUAL_START_SECONDS 0.5
#define SLOW_START_SECONDS 5.0

typedef struct {
    const linear_system *system;
    const solve_request *request;
    const solve_options *options;
    solve_outcome *outcome;
    start_goal goal;
    double began;
} job;

status wait_for_start(start_goal goal, const caller_hooks *hooks, error *err)
{
    double warn_at = seconds_now() + SLOW_START_SECONDS;
    for (;;) {
        const char *phase;
        const start_state state = gpu_await(goal, INTERRUPT_CHECK_SECONDS, &phase, err);
        if (state != START_RUNNING)
            return state == START_READY ? OK : err->code;
        TRY(hooks->check_interrupt(hooks->context));
        if (seconds_now() >= warn_at) {
            warn_at = INFINITY;
            char message[200];
            snprintf(message, sizeof message,
                     "cgpu has waited %.0f s for CUDA to start, which is now in the phase \"%s\". "
                     "cgpu.startup_report() tells why.",
                     SLOW_START_SECONDS, phase);
            TRY(hooks->warn(hooks->context, message));
        }
    }
}

static status tolerate_card_failure(const error *failure, const caller_hooks *hooks)
{
    const status code = failure->code;
    if (code == CPU_ONLY_BUILD || code == NO_DRIVER || code == STUB_DRIVER || code == NO_DEVICE ||
        code == FORKED)
        return OK;
    char message[sizeof failure->message + 100];
    snprintf(message, sizeof message, "cgpu uses the CPU, since the GPU failed: %s",
             failure->message);
    return hooks->warn(hooks->context, message);
}

status tolerate_failed_start(const error *failure, const caller_hooks *hooks)
{
    static atomic_uint told;
    const unsigned cause = 1U << failure->code;
    return atomic_fetch_or(&told, cause) & cause ? OK : tolerate_card_failure(failure, hooks);
}

static void record_outcome(const job *j, const gmres_run *run)
{
    const backend *be = run->ws->be;
    *j->outcome = (solve_outcome){.converged = run->converged,
                                  .on_card = !be->on_host,
                                  .card = j->goal.card,
                                  .threads = be->threads,
                                  .counts = run->counts};
}

static status run_on_card(const job *j, workspace *ws, const gmres_run *paused, error *err)
{
    backend *be;
    TRY(gpu_backend_create(j->system, j->goal.card, j->options->vendor, j->options->caps, &be,
                           err));
    TRY(workspace_create(ws, be, err));
    gmres_run run;
    if (paused) {
        run = *paused;
        TRY(gmres_move(&run, ws, err));
    } else {
        TRY(gmres_begin(&run, ws, j->request, err));
    }
    TRY(gmres_continue(&run, NULL, NULL, err));
    record_outcome(j, &run);
    return OK;
}

/* From the beginning, or from where `paused` stands on the CPU. */
static status solve_on_card(const job *j, const gmres_run *paused, error *err)
{
    workspace ws = {0};
    const status result = run_on_card(j, &ws, paused, err);
    workspace_destroy(&ws);
    return result;
}

typedef struct {
    const job *job;
    backend *cpu;
    int full_team;
    forecast forecast;
} card_watch;

static double move_seconds(const linear_system *system)
{
    const int64_t entries = step_work(system, true) - system->n * system->restart;
    const size_t entry_bytes = scalar_bytes(system->type) + sizeof(int32_t);
    return MOVE_SECONDS + (double)entries * (double)entry_bytes / MOVE_BYTES_PER_SECOND;
}

/* With nearly every core busy the driver starts up to a fifth later, which costs more than those
 * cores gain. Once it is late anyway, the CPU may have to finish the solve, and takes them back. */
static int team_beside_driver(int full_team, double elapsed)
{
    const int cores = usable_cores();
    const int64_t spared = elapsed < USUAL_START_SECONDS ? cores / 2 : smaller(2, cores / 4);
    return (int)smaller(full_team, cores < 4 ? cores : cores - spared);
}

static bool should_move(void *context, double shortfall, double steps_left)
{
    card_watch *watch = context;
    const job *j = watch->job;
    const double elapsed = seconds_now() - j->began;
    const double remaining = seconds_remaining(&watch->forecast, elapsed, shortfall, steps_left);
    const char *phase;
    error failure;
    start_state state = gpu_await(j->goal, 0, &phase, &failure);
    if (state == START_IDLE && elapsed >= START_AFTER_SECONDS &&
        remaining >= START_IF_REMAINING_SECONDS) {
        gpu_start(j->goal, false);
        state = START_RUNNING;
    }
    watch->cpu->threads =
        state == START_RUNNING ? team_beside_driver(watch->full_team, elapsed) : watch->full_team;
    return state == START_READY && remaining > move_seconds(j->system);
}

static status run_on_cpu(const job *j, workspace *ws, bool may_move, error *err)
{
    const caller_hooks *hooks = &j->request->hooks;
    backend *be;
    TRY(cpu_backend_create(j->system, &be, err));
    TRY(workspace_create(ws, be, err));
    card_watch watch = {.job = j, .cpu = be, .full_team = be->threads};
    gmres_run run;
    TRY(gmres_begin(&run, ws, j->request, err));
    TRY(gmres_continue(&run, may_move ? should_move : NULL, &watch, err));
    if (!run.finished) {
        const status result = solve_on_card(j, &run, err);
        if (!is_card_failure(result))
            return result;
        TRY(tolerate_card_failure(err, hooks));
        TRY(gmres_continue(&run, NULL, NULL, err));
    }
    record_outcome(j, &run);
    return OK;
}

static status solve_on_cpu(const job *j, bool may_move, error *err)
{
    workspace ws = {0};
    const status result = run_on_cpu(j, &ws, may_move, err);
    workspace_destroy(&ws);
    return result;
}

static status solve_anywhere(const job *j, error *err)
{
    const caller_hooks *hooks = &j->request->hooks;
    /* A host function would cost the card two trips over the bus in every step. */
    if (has_operator(j->system, HOST_FUNCTION) || step_work(j->system, true) < CARD_FROM_STEP_WORK)
        return solve_on_cpu(j, false, err);
    const char *phase;
    if (gpu_await(j->goal, 0, &phase, err) == START_READY) {
        const status result = solve_on_card(j, NULL, err);
        if (!is_card_failure(result))
            return result;
        TRY(tolerate_card_failure(err, hooks));
        return solve_on_cpu(j, false, err);
    }
    TRY(solve_on_cpu(j, true, err));
    const bool start_failed = gpu_await(j->goal, 0, &phase, err) == START_FAILED;
    return start_failed ? tolerate_failed_start(err, hooks) : OK;
}

static status inspect(linear_system *system, solve_request *request, error *err)
{
    const int threads = threads_for(step_work(system, false));
    for (int role = 0; role < ROLES; role++)
        TRY(inspect_operator(&system->operators[role], system->type, system->n, threads, err));
    bool is_zero;
    TRY(inspect_vector(request->b, system->type, system->n, "b", threads, &is_zero, err));
    if (request->x0) {
        TRY(inspect_vector(request->x0, system->type, system->n, "x0", threads, &is_zero, err));
        if (is_zero)
            request->x0 = NULL;
    }
    return OK;
}

static bool uses_mixed_precision(const linear_system *system, const solve_request *request,
                                 const solve_options *options)
{
    if (is_single(system->type) || !is_all_sparse(system) || options->vendor)
        return false;
    const bool watched = request->hooks.after_step || request->hooks.after_cycle;
    return options->precision == PRECISION_MIXED ||
           (options->precision == PRECISION_AUTO && system->n >= MIXED_FROM_UNKNOWNS && !watched);
}

static start_goal goal_for(const linear_system *system, const solve_options *options)
{
    const bool needs_cublas = options->vendor || has_operator(system, DENSE);
    const bool needs_cusparse = options->vendor && has_operator(system, SPARSE);
    return (start_goal){options->card == DEFAULT_CARD ? gpu_default_card() : options->card,
                        1U << KERNELS | needs_cublas << CUBLAS | needs_cusparse << CUSPARSE};
}

status solve(linear_system *system, solve_request *request, const solve_options *options,
             solve_outcome *outcome, error *err)
{
    const job j = {system, request, options, outcome, goal_for(system, options), seconds_now()};
    if (options->device == DEVICE_CUDA)
        gpu_start(j.goal, true); /* it runs during the inspection */
    TRY(inspect(system, request, err));
    system->mixed = uses_mixed_precision(system, request, options);
    if (options->device == DEVICE_CUDA)
        TRY(wait_for_start(j.goal, &request->hooks, err));
    if (options->device == DEVICE_CPU || system->n == 0)
        return solve_on_cpu(&j, false, err);
    return options->device == DEVICE_AUTO ? solve_anywhere(&j, err) : solve_on_card(&j, NULL, err);
}
