#include "solver/placement.h"

#include "system/clock.h"
#include "system/threads.h"

enum {
    /* With less work in a step, a card's barriers cost more than the CPU's whole step. */
    CARD_FROM_STEP_WORK = 150000,
    /* A card takes a triangle's levels one after another, each as slowly as a barrier. */
    CARD_FROM_TRIANGULAR_WORK = 3000000,
};

/* "auto" starts the driver once a solve has run this long and expects to need this much more. */
#define START_AFTER_SECONDS 0.005
#define START_IF_REMAINING_SECONDS 0.15
/* What moving to a ready card costs, on a slow bus. */
#define MOVE_SECONDS 0.002
#define MOVE_BYTES_PER_SECOND 8e9
#define USUAL_START_SECONDS 0.5

bool suits_a_card(const linear_system *system)
{
    /* A host function would cost the card two trips over the bus in every step. */
    return !has_operator(system, HOST_FUNCTION) &&
           step_work(system, true) >=
               (has_operator(system, TRIANGULAR) ? CARD_FROM_TRIANGULAR_WORK : CARD_FROM_STEP_WORK);
}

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

bool should_move(void *context, double shortfall, double steps_left)
{
    card_watch *watch = context;
    const double elapsed = seconds_now() - watch->began;
    const double remaining = seconds_remaining(&watch->forecast, elapsed, shortfall, steps_left);
    const char *phase;
    error failure;
    start_state state = gpu_await(watch->goal, 0, &phase, &failure);
    if (state == START_IDLE && elapsed >= START_AFTER_SECONDS &&
        remaining >= START_IF_REMAINING_SECONDS) {
        gpu_start(watch->goal, false);
        state = START_RUNNING;
    }
    watch->cpu->threads =
        state == START_RUNNING ? team_beside_driver(watch->full_team, elapsed) : watch->full_team;
    return state == START_READY && remaining > move_seconds(watch->cpu->system);
}
