/* The rules by which "auto" chooses between the CPU and a card. */
#ifndef CGPU_SOLVER_PLACEMENT_H
#define CGPU_SOLVER_PLACEMENT_H

#include "cuda/gpu.h"
#include "solver/forecast.h"

/* Whether a card that is ready would be faster. */
bool suits_a_card(const linear_system *system);

/* Follows a solve on the CPU, starts the driver if it is long, and says when to move. */
typedef struct {
    start_goal goal;
    backend *cpu;
    int full_team;
    double began;
    forecast forecast;
} card_watch;

/* A pause_test on a card_watch. It varies the CPU's threads. */
bool should_move(void *watch, double shortfall, double steps_left);

#endif
