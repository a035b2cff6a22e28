/* What nvcc adds to C++, as far as the kernels use it. */
#pragma once

#include <algorithm>
#include <cstring>
#include <utility>

#include "complaints.h"
#include "fibers.h"

#define __device__
#define __global__
#define __shared__
#define __forceinline__ inline
#define __launch_bounds__(...)

#define threadIdx (stand_in::running->thread)
#define blockIdx (stand_in::running->block)
#define blockDim (stand_in::block_size)
#define gridDim (stand_in::grid_size)

/* Turns `extern T shared_memory[]` into a function that returns the running block's array. */
#define shared_memory (*block_shared_memory())

using std::max;
using std::min;

/* Pascal cannot hold some lanes at one call while the others come to another. */
inline void meet_at(stand_in::Barrier &barrier, int line)
{
    if (barrier.arrived > 0 && barrier.line != line)
        stand_in::die("threads meet in different calls, at lines %d and %d", barrier.line, line);
    barrier.line = line;
    stand_in::wait_at(barrier);
}

#define CALLERS_LINE int line = __builtin_LINE()

inline void __syncthreads(CALLERS_LINE)
{
    meet_at(*stand_in::running->block_barrier, line);
}

/* The whole warp's, or that of an aligned run of its lanes. */
inline stand_in::Barrier &barrier_of(unsigned mask)
{
    stand_in::Warp &warp = *stand_in::running->warp;
    if (mask == ~0U)
        return warp.barrier;
    const unsigned first = __builtin_ctz(mask), lanes = __builtin_popcount(mask);
    if (mask >> first != (1U << lanes) - 1 || !(mask >> threadIdx.x % stand_in::LANES & 1))
        stand_in::die("the mask %x is no run of lanes that holds thread %u", mask, threadIdx.x);
    warp.of_runs[first].expected = lanes;
    return warp.of_runs[first];
}

inline void __syncwarp(unsigned mask = ~0U, CALLERS_LINE)
{
    meet_at(barrier_of(mask), line);
}

template <class T> T __shfl_sync(unsigned mask, T value, unsigned source, CALLERS_LINE)
{
    static_assert(sizeof(T) <= sizeof(uint64_t));
    stand_in::Warp &warp = *stand_in::running->warp;
    uint64_t *offered = warp.offered[barrier_of(mask).generation % 2];
    std::memcpy(&offered[threadIdx.x % stand_in::LANES], &value, sizeof value);
    __syncwarp(mask, line);
    std::memcpy(&value, &offered[source % stand_in::LANES], sizeof value);
    return value;
}

template <class T> T __shfl_xor_sync(unsigned mask, T value, unsigned distance, CALLERS_LINE)
{
    return __shfl_sync(mask, value, threadIdx.x ^ distance, line);
}

inline unsigned __ballot_sync(unsigned mask, bool vote, CALLERS_LINE)
{
    stand_in::Warp &warp = *stand_in::running->warp;
    unsigned &votes = warp.votes[warp.barrier.generation % 2];
    const unsigned own = 1U << threadIdx.x % stand_in::LANES;
    votes = vote ? votes | own : votes & ~own;
    __syncwarp(mask, line);
    return votes;
}

inline bool __any_sync(unsigned mask, bool vote, CALLERS_LINE)
{
    return __ballot_sync(mask, vote, line) != 0;
}

/* Fibers only switch at barriers, so every step between two is atomic. */
inline int atomicAdd(int *count, int more)
{
    return std::exchange(*count, *count + more);
}

inline unsigned atomicAdd(unsigned *count, unsigned more)
{
    return std::exchange(*count, *count + more);
}

inline void __threadfence()
{
}

inline void __nanosleep(unsigned)
{
    stand_in::give_way();
}

inline int atomicMax(int *most, int value)
{
    return std::exchange(*most, max(*most, value));
}

inline int atomicCAS(int *value, int expected, int next)
{
    return std::exchange(*value, *value == expected ? next : *value);
}

inline int __ffs(int bits)
{
    return __builtin_ffs(bits);
}

inline double __dmul_rn(double a, double b)
{
    return a * b;
}

inline int __popc(unsigned bits)
{
    return __builtin_popcount(bits);
}

inline int __clz(unsigned bits)
{
    return __builtin_clz(bits);
}
