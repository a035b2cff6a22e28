/* Who does what in a launch, and sums across it. Every sum has a fixed order and no atomics. */
#pragma once

#include <cooperative_groups.h>

#include "kernels/launch.h"
#include "kernels/numbers.cuh"

constexpr unsigned ALL_LANES = 0xffffffffU;

/* The first BLOCK_SCRATCH_BYTES serve the sums within a block. */
extern __shared__ Pack<float> shared_memory[];

__device__ inline int lane()
{
    return int(threadIdx.x) % WARP;
}

__device__ inline int warp()
{
    return int(threadIdx.x) / WARP;
}

__device__ inline int warps()
{
    return int(blockDim.x) / WARP;
}

__device__ inline void grid_barrier()
{
    if (gridDim.x == 1)
        __syncthreads();
    else
        cooperative_groups::this_grid().sync();
}

/* The rows that a block owns: whole slices of 32. */
struct Rows {
    int first, count;
};

__device__ inline Rows even_share(int64_t length)
{
    const unsigned slices = unsigned(divide_up(length, WARP));
    const unsigned each = slices / gridDim.x, more = slices % gridDim.x;
    const unsigned first = blockIdx.x * each + min(blockIdx.x, more);
    return {int(first * WARP), int((each + (blockIdx.x < more)) * WARP)};
}

template <class R> __device__ R warp_sum(R value)
{
#pragma unroll
    for (int distance = WARP / 2; distance > 0; distance /= 2)
        value += __shfl_xor_sync(ALL_LANES, value, distance);
    return value;
}

template <class R> __device__ Complex<R> warp_sum(Complex<R> value)
{
    return {warp_sum(value.re), warp_sum(value.im)};
}

/* Leaves the sum of every thread's `value` in partials[block]. */
template <class R> __device__ void store_block_sum(R value, R *partials)
{
    R *warp_sums = reinterpret_cast<R *>(shared_memory);
    value = warp_sum(value);
    if (lane() == 0)
        warp_sums[warp()] = value;
    __syncthreads();
    if (warp() == 0) {
        value = warp_sum(lane() < warps() ? warp_sums[lane()] : R(0));
        if (lane() == 0)
            partials[blockIdx.x] = value;
    }
}

/* The sum of one entry from each block, for a whole warp. */
template <class T> __device__ T sum_over_blocks(const T *partials)
{
    constexpr int IN_FLIGHT = 5; /* one round trip to L2 for up to 160 blocks */
    T sum{};
    for (int first = lane(); first < int(gridDim.x); first += IN_FLIGHT * WARP) {
        T part[IN_FLIGHT];
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++)
            part[i] = first + i * WARP < int(gridDim.x) ? partials[first + i * WARP] : T{};
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++)
            sum = sum + part[i];
    }
    return warp_sum(sum);
}

/* totals[i] = the sum over blocks of partials[i][block], a warp for each i. */
template <class T> __device__ void total_partials(const T *partials, int count, cplx *totals)
{
    for (int i = warp(); i < count; i += warps()) {
        const T total = sum_over_blocks(partials + size_t(i) * gridDim.x);
        if (lane() == 0)
            totals[i] = to_cplx(total);
    }
}
