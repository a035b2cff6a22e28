/* The card's sparse matrix (see card_matrix): laying it out, and multiplying by it. */
#pragma once

#include "kernels/grid.cuh"

__device__ inline int64_t read_index(const card_matrix &a, const void *indices, int64_t at)
{
    return a.wide_indices ? static_cast<const int64_t *>(indices)[at]
                          : static_cast<const int32_t *>(indices)[at];
}

/* Rows past the last are empty. */
__device__ inline int64_t row_start(const card_matrix &a, int row)
{
    return read_index(a, a.indptr, row < a.rows ? row : a.rows);
}

/* The first i below `count` for which `before(i)` is false. */
template <class Before> __device__ int first_not(int count, Before before)
{
    int low = 0;
    while (low < count) {
        const int middle = low + (count - low) / 2;
        if (before(middle))
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

/* Where entry `rank` of `row` lives. */
__device__ inline int64_t entry_position(const card_matrix &a, int row, int64_t rank)
{
    const int first = row / WARP * WARP;
    const bool is_long = row_start(a, row + 1) - row_start(a, row) > a.longest_short_row;
    int64_t start = row_start(a, first), position = start + (is_long ? rank : 0);
#pragma unroll 4
    for (int other = first; other < first + WARP; other++) {
        const int64_t end = row_start(a, other + 1), length = end - start;
        start = end;
        if (length > a.longest_short_row)
            position += is_long && other < row ? length : 0;
        else
            position += is_long ? length : smaller(length, rank + (other < row));
    }
    return position;
}

/* Moves a run of the caller's CSR entries to their places.
 * Split: a thread for each entry, so a run may begin and end anywhere, even inside a row.
 * Bytes: each entry is read once and written once in each precision; indptr stays in cache. */
template <class T> __device__ void lay_out(const lay_out_args &args)
{
    const card_matrix &a = args.matrix;
    const int64_t threads = int64_t(gridDim.x) * blockDim.x;
    for (int64_t i = int64_t(blockIdx.x) * blockDim.x + threadIdx.x; i < args.count; i += threads) {
        const int64_t entry = args.first + i;
        const int row = first_not(a.rows, [&](int r) { return row_start(a, r + 1) <= entry; });
        const int64_t position = entry_position(a, row, entry - row_start(a, row));
        const int64_t offset = read_index(a, args.columns, i) - row;
        if (a.short_offsets)
            static_cast<int16_t *>(a.offsets)[position] = int16_t(offset);
        else
            static_cast<int32_t *>(a.offsets)[position] = int32_t(offset);
        const T value = static_cast<const T *>(args.values)[i];
        static_cast<T *>(a.values)[position] = value;
        if (a.narrow_values)
            static_cast<Single<T> *>(a.narrow_values)[position] =
                as<Single<T>>(value * Real<T>(a.gain));
    }
}

/* As many entries as a thread can have in flight within 64 registers. */
template <class T> constexpr int ENTRIES_IN_FLIGHT = 32 / sizeof(T);

/* Hides how a pointer was formed. The compiler would redo that sum in 64 bits for every load. */
template <class T> __device__ const T *opaque(const T *pointer)
{
#ifdef __CUDA_ARCH__
    asm("" : "+l"(pointer));
    __builtin_assume(__isGlobal(pointer));
#endif
    return pointer;
}

/* Adds the first `present` of a batch of entries, which lie at place(0), place(1) and so on.
 * An absent one is read from place 0 and dropped: under a condition, the compiler would issue the
 * loads one after another. */
template <class Sum, class T, class Offset, class Place>
__device__ Sum add_batch(Sum sum, const T *values, const Offset *offsets, const T *x, int row,
                         int present, Place place)
{
    constexpr int BATCH = ENTRIES_IN_FLIGHT<T>;
    T value[BATCH], gathered[BATCH];
    int offset[BATCH];
#pragma unroll
    for (int i = 0; i < BATCH; i++) {
        const auto at = place(i);
        offset[i] = offsets[i < present ? at : 0];
        value[i] = values[i < present ? at : 0];
    }
#pragma unroll
    for (int i = 0; i < BATCH; i++)
        gathered[i] = x[unsigned(i < present ? row + offset[i] : 0)];
#pragma unroll
    for (int i = 0; i < BATCH; i++) {
        const Sum more = multiply_add(as<Sum>(value[i]), as<Sum>(gathered[i]), sum);
        sum = i < present ? more : sum;
    }
    return sum;
}

/* A lane for each row. While all rows have entries left, those lie a warp apart; after that the
 * lanes vote, which tells each where its next one lies. Long rows count as empty. */
template <class Sum, class T, class Offset, class Store>
__device__ void multiply_short_rows(const card_matrix &a, const T *values, const Offset *offsets,
                                    const T *x, Rows rows, Store store)
{
    constexpr int BATCH = ENTRIES_IN_FLIGHT<T>;
    const unsigned lanes_below = (1U << lane()) - 1;
    int row = rows.first + int(threadIdx.x);
    int64_t start = row_start(a, row), end = row_start(a, row + 1);
    while (row < rows.first + rows.count) {
        const bool is_long = end - start > a.longest_short_row;
        int left = is_long ? 0 : int(end - start);
        const int64_t slice_start = __shfl_sync(ALL_LANES, start, 0);
        const T *slice_values = opaque(values + slice_start);
        const Offset *slice_offsets = opaque(offsets + slice_start);
        const int next_row = row + int(blockDim.x);
        start = row_start(a, next_row); /* fetched a slice ahead, to hide its latency */
        end = row_start(a, next_row + 1);

        Sum sum{};
        unsigned taken = 0;
#pragma unroll 1
        for (; !__any_sync(ALL_LANES, left < BATCH); left -= BATCH, taken += BATCH * WARP)
            sum = add_batch(sum, slice_values + (taken + lane()), slice_offsets + (taken + lane()),
                            x, row, BATCH, [](int i) { return i * WARP; });
#pragma unroll 1
        for (; __any_sync(ALL_LANES, left > 0); left -= BATCH)
            sum = add_batch(sum, slice_values, slice_offsets, x, row, left, [&](int i) {
                const unsigned voters = __ballot_sync(ALL_LANES, i < left);
                const unsigned at = taken + __popc(voters & lanes_below);
                taken += __popc(voters);
                return at;
            });
        if (!is_long)
            store(row, sum);
        row = next_row;
    }
}

/* A warp for each segment, dealt over the whole grid whoever owns the row. */
template <class Sum, class T, class Offset>
__device__ void multiply_segments(const card_matrix &a, const T *values, const Offset *offsets,
                                  const T *x)
{
    constexpr int BATCH = ENTRIES_IN_FLIGHT<T>;
    const int segments = a.first_segment[a.long_rows];
    for (int s = warp() * gridDim.x + blockIdx.x; s < segments; s += warps() * gridDim.x) {
        const row_segment segment = a.segments[s];
        Sum sum{};
#pragma unroll 1
        for (int first = lane(); first < segment.entries; first += BATCH * WARP)
            sum = add_batch(sum, opaque(values + segment.start), opaque(offsets + segment.start), x,
                            segment.row, (segment.entries - first + WARP - 1) / WARP,
                            [&](int i) { return unsigned(first + i * WARP); });
        sum = warp_sum(sum);
        if (lane() == 0)
            a.segment_sums[s] = to_cplx(sum);
    }
}

/* A warp for each of the block's long rows adds up its segments, in double precision. */
template <class Sum, class Store>
__device__ void finish_long_rows(const card_matrix &a, Rows rows, Store store)
{
    const auto row_of = [&](int i) { return a.segments[a.first_segment[i]].row; };
    const int first = first_not(a.long_rows, [&](int i) { return row_of(i) < rows.first; });
    for (int i = first + warp(); i < a.long_rows && row_of(i) < rows.first + rows.count;
         i += warps()) {
        Double<Sum> sum{};
        for (int s = a.first_segment[i] + lane(); s < a.first_segment[i + 1]; s += WARP)
            sum = sum + from_cplx<Double<Sum>>(a.segment_sums[s]);
        sum = warp_sum(sum);
        if (lane() == 0)
            store(row_of(i), as<Sum>(sum));
    }
}

/* Calls store(row, (A x)[row]) for each of the block's rows, with sums formed in `Sum`.
 * Every thread of the grid must call it: long rows cost a grid barrier. */
template <class Sum, class T, class Store>
__device__ void for_each_product(const card_matrix &a, bool narrow, const T *x, Rows rows,
                                 Store store)
{
    const T *values = static_cast<const T *>(narrow ? a.narrow_values : a.values);
    const auto with_offsets = [&](const auto *offsets) {
        if (a.long_rows > 0)
            multiply_segments<Sum>(a, values, offsets, x);
        multiply_short_rows<Sum>(a, values, offsets, x, rows, store);
    };
    if (a.short_offsets)
        with_offsets(static_cast<const int16_t *>(a.offsets));
    else
        with_offsets(static_cast<const int32_t *>(a.offsets));
    if (a.long_rows > 0) {
        grid_barrier();
        finish_long_rows<Sum>(a, rows, store);
    }
}

/* What for_each_product's sums still lack of gain A x. */
__device__ inline double remaining_gain(const card_matrix &a, bool narrow)
{
    return narrow ? 1 : a.gain;
}

/* out = gain A in, or rhs - A in. Sums are double, since this is also the true residual.
 * Split: even runs of slices for the blocks; a lane for a short row, warps for a long one.
 * Bytes: nnz (sizeof(T) + 2 or 4) + n (index + 2 or 3 sizeof(T)), if `in` stays in cache. */
template <class T> __device__ void multiply(const multiply_args &args)
{
    using Sum = Double<T>;
    const T *rhs = static_cast<const T *>(args.rhs);
    T *out = static_cast<T *>(args.out);
    const double gain = remaining_gain(args.matrix, args.narrow);
    for_each_product<Sum>(
        args.matrix, args.narrow, static_cast<const T *>(args.in), even_share(args.matrix.rows),
        [&](int row, Sum sum) { out[row] = as<T>(rhs ? as<Sum>(rhs[row]) - sum : sum * gain); });
}
