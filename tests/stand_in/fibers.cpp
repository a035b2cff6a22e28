#include "fibers.h"

#include <deque>
#include <mutex>
#include <vector>

#include "complaints.h"
#include "guarded.h"

/* swapcontext would make a system call for the signal mask. Under this convention, the caller
 * saves all other registers, also on Windows. */
extern "C" __attribute__((sysv_abi)) void switch_stack(void **save, void *resume);
asm(R"(
    .pushsection .text
switch_stack:
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    ret
    .popsection
)");

namespace stand_in
{
Fiber *running;
Index block_size, grid_size;

namespace
{
constexpr int SAVED_REGISTERS = 6;
constexpr size_t MOST_IDLE_ROUNDS = 100;    /* a poll may itself be the work of a whole warp */
constexpr size_t STACK_BYTES = 65536 + 448; /* the odd part spreads stacks over the cache */

Fiber host, *ready;
const Grid *current_grid;
const void *current_arguments;
size_t finished;

/* Those that poll, and how many turns they have had since any fiber got further. */
std::deque<Fiber *> polling;
size_t idle_turns;

void run_another()
{
    Fiber *self = running;
    if (!ready && !polling.empty() && idle_turns++ <= MOST_IDLE_ROUNDS * polling.size()) {
        ready = polling.front();
        ready->next = nullptr;
        polling.pop_front();
    }
    running = ready ? ready : &host;
    ready = running->next;
    if (running != self)
        switch_stack(&self->stack_pointer, running->stack_pointer);
}

__attribute__((sysv_abi)) void fiber_main()
{
    current_grid->kernel(current_arguments);
    finished++;
    run_another();
}

char *stacks_for(size_t fibers)
{
    static void *stacks;
    static size_t capacity;
    if (fibers > capacity) {
        if (stacks)
            unmap_pages(stacks, capacity * STACK_BYTES);
        capacity = fibers;
        stacks = map_pages(capacity * STACK_BYTES);
    }
    return static_cast<char *>(stacks);
}

/* A frame from which switch_stack returns into fiber_main, aligned as after a call. */
void *first_frame(char *stack_end)
{
    void **frame = reinterpret_cast<void **>(stack_end);
    *--frame = nullptr;
    *--frame = reinterpret_cast<void *>(fiber_main);
    return frame - SAVED_REGISTERS;
}
} // namespace

/* Released fibers go to the front, so a warp runs as far ahead as the barriers let it. That is
 * the order in which a missing barrier shows. */
void wait_at(Barrier &barrier)
{
    if (&barrier == running->block_barrier)
        idle_turns = 0;
    if (++barrier.arrived < barrier.expected) {
        (barrier.first ? barrier.last->next : barrier.first) = running;
        barrier.last = running;
        return run_another();
    }
    if (barrier.first) {
        barrier.last->next = ready;
        ready = barrier.first;
    }
    barrier = {barrier.expected, 0, barrier.generation + 1};
}

void give_way()
{
    polling.push_back(running);
    run_another();
}

void run_grid(const Grid &grid, const void *arguments)
{
    static std::mutex turn;
    const std::lock_guard lock(turn);
    const unsigned blocks = grid.blocks * grid.grids, count = blocks * grid.threads;
    std::vector<Fiber> fibers(count);
    std::vector<Warp> warps(count / LANES, Warp{{LANES}, {}, {}, {}});
    std::vector<Barrier> block_barriers(blocks, Barrier{grid.threads});
    std::vector<Guarded> shared;
    for (unsigned block = 0; block < blocks; block++)
        shared.emplace_back(grid.shared_bytes);

    char *stacks = stacks_for(count);
    for (unsigned i = 0; i < count; i++) {
        const unsigned block = i / grid.threads;
        fibers[i] = {first_frame(stacks + (i + 1) * STACK_BYTES),
                     i + 1 < count ? &fibers[i + 1] : nullptr,
                     {i % grid.threads, 0, 0},
                     {block % grid.blocks, block / grid.blocks, 0},
                     &warps[i / LANES],
                     &block_barriers[block],
                     shared[block].data()};
    }
    block_size = {grid.threads, 1, 1};
    grid_size = {grid.blocks, grid.grids, 1};
    current_grid = &grid;
    current_arguments = arguments;
    finished = idle_turns = 0;
    running = &host;
    ready = fibers.data();
    run_another();

    if (finished < count)
        die("deadlock in %s: %zu of %u threads wait, %zu of them for other blocks", grid.name,
            count - finished, count, polling.size());
    for (const Guarded &memory : shared)
        if (!memory.intact())
            die("%s wrote outside its %zu bytes of shared memory", grid.name, grid.shared_bytes);
}
} // namespace stand_in
