/* Waiting for a card, and doing without one. */
#ifndef CGPU_SOLVER_WAITING_H
#define CGPU_SOLVER_WAITING_H

#include "cuda/gpu.h"

/* Blocks until a start has ended. The caller can interrupt it, and is warned if it drags on. */
status wait_for_start(start_goal goal, const caller_hooks *hooks, error *err);

/* Warns that the CPU takes over, unless there is simply no GPU. */
status tolerate_card_failure(const error *failure, const caller_hooks *hooks);

/* The same, but only once for each cause, since a failed start stays failed. */
status tolerate_failed_start(const error *failure, const caller_hooks *hooks);

#endif
