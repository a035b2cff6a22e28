/* A cooperative grid on one host thread: each CUDA thread is a fiber. */
#pragma once

#include <cstddef>
#include <cstdint>

namespace stand_in
{
constexpr unsigned LANES = 32;

struct Fiber;

struct Barrier {
    unsigned expected = 0, arrived = 0, generation = 0;
    Fiber *first = nullptr, *last = nullptr;
    int line = 0; /* of the call at which they wait */
};

struct Warp {
    Barrier barrier;
    uint64_t offered[2][LANES]; /* two sets, as one lane may be a shuffle ahead of the others */
    unsigned votes[2];
    Barrier of_runs[LANES]; /* by their first lane */
};

struct Index {
    unsigned x, y, z;
};

struct Fiber {
    void *stack_pointer;
    Fiber *next;
    Index thread, block;
    Warp *warp;
    Barrier *block_barrier;
    void *shared;
};

struct Grid {
    const char *name;
    void (*kernel)(const void *arguments);
    unsigned blocks, grids, threads;
    size_t shared_bytes;
};

extern Fiber *running;
extern Index block_size, grid_size;

void wait_at(Barrier &barrier);

/* For a fiber that polls memory. It goes on once no other can. */
void give_way();

/* Runs to the end. Grids take turns, whichever card they are on. */
void run_grid(const Grid &grid, const void *arguments);
} // namespace stand_in
