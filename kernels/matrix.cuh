/* Products with the card's sparse matrix (see card_matrix). */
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
template <class Sum, class T, class Offset, class Output>
__device__ void multiply_short_rows(const card_matrix &a, const T *values, const Offset *offsets,
                                    const T *x, Rows rows, const Output &output)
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

        const auto terms = output.fetch(row);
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
            output.store(row, sum, terms);
        row = next_row;
    }
}

/* One warp's sum over a run of a row's entries that lie in order. */
template <class Sum, class T, class Offset>
__device__ Sum sum_run(const T *values, const Offset *offsets, const T *x, row_segment run)
{
    Sum sum{};
#pragma unroll 1
    for (int first = lane(); first < run.entries; first += ENTRIES_IN_FLIGHT<T> * WARP)
        sum = add_batch(sum, opaque(values + run.start), opaque(offsets + run.start), x, run.row,
                        (run.entries - first + WARP - 1) / WARP,
                        [&](int i) { return unsigned(first + i * WARP); });
    return warp_sum(sum);
}

/* A thread for each row, where every row has one entry: a diagonal preconditioner, mostly. */
template <class Sum, class T, class Offset, class Output>
__device__ void multiply_single_entries(const card_matrix &a, const T *values,
                                        const Offset *offsets, const T *x, Rows rows,
                                        const Output &output)
{
#pragma unroll 2
    for (int row = rows.first + int(threadIdx.x); row < rows.first + rows.count;
         row += int(blockDim.x)) {
        const int at = min(row, a.rows - 1);
        const auto terms = output.fetch(row);
        const Sum sum = multiply_add(as<Sum>(values[at]), as<Sum>(x[at + offsets[at]]), Sum{});
        output.store(row, row == at ? sum : Sum{}, terms);
    }
}

/* A warp for each row, for a matrix with too few rows to give each lane one. */
template <class Sum, class T, class Offset, class Output>
__device__ void multiply_plain_rows(const card_matrix &a, const T *values, const Offset *offsets,
                                    const T *x, Rows rows, const Output &output)
{
    for (int row = rows.first + warp(); row < rows.first + rows.count; row += warps()) {
        const int64_t start = row_start(a, row);
        const auto terms = output.fetch(row);
        const Sum sum =
            sum_run<Sum>(values, offsets, x, {start, row, int(row_start(a, row + 1) - start)});
        if (lane() == 0)
            output.store(row, sum, terms);
    }
}

/* A warp for each segment, dealt over the whole grid whoever owns the row. */
template <class Sum, class T, class Offset>
__device__ void multiply_segments(const card_matrix &a, const T *values, const Offset *offsets,
                                  const T *x)
{
    const int segments = a.first_segment[a.long_rows];
    for (int s = warp() * gridDim.x + blockIdx.x; s < segments; s += warps() * gridDim.x) {
        const Sum sum = sum_run<Sum>(values, offsets, x, a.segments[s]);
        if (lane() == 0)
            a.segment_sums[s] = to_cplx(sum);
    }
}

/* A warp for each of the block's long rows adds up its segments, in double precision. */
template <class Sum, class Output>
__device__ void finish_long_rows(const card_matrix &a, Rows rows, const Output &output)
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
            output.store(row_of(i), as<Sum>(sum), output.fetch(row_of(i)));
    }
}

/* Gives (A x)[row] to `output` for each of the block's rows, with sums formed in `Sum`.
 * Every thread of the grid must call it: long rows cost a grid barrier. */
template <class Sum, class T, class Output>
__device__ void for_each_product(const card_matrix &a, bool narrow, const T *x, Rows rows,
                                 const Output &output)
{
    const T *values = static_cast<const T *>(narrow ? a.narrow_values : a.values);
    const auto with_offsets = [&](const auto *offsets) {
        if (a.long_rows > 0)
            multiply_segments<Sum>(a, values, offsets, x);
        if (a.single_entries)
            multiply_single_entries<Sum>(a, values, offsets, x, rows, output);
        else if (a.longest_short_row < 0)
            multiply_plain_rows<Sum>(a, values, offsets, x, rows, output);
        else
            multiply_short_rows<Sum>(a, values, offsets, x, rows, output);
    };
    if (a.short_offsets)
        with_offsets(static_cast<const int16_t *>(a.offsets));
    else
        with_offsets(static_cast<const int32_t *>(a.offsets));
    if (a.long_rows > 0) {
        grid_barrier();
        finish_long_rows<Sum>(a, rows, output);
    }
}

/* The rest of product_terms. A row's terms are fetched before its sum is formed, so that their
 * loads travel together with the matrix's. */
template <class T, class Sum> struct ProductOutput {
    const T *rhs, *base;
    const void *scale;
    T *out;
    int first_out; /* the row at out[0] */
    Real<Sum> weight;
    bool narrow;

    struct Terms {
        T rhs, base;
        Double<T> scale;
    };

    __device__ Terms fetch(int row) const
    {
        Terms terms{};
        if (rhs)
            terms.rhs = rhs[row];
        if (base)
            terms.base = base[row];
        if (scale && narrow)
            terms.scale = static_cast<const Double<T> *>(scale)[row];
        else if (scale)
            terms.scale = as<Double<T>>(static_cast<const T *>(scale)[row]);
        return terms;
    }

    __device__ void store(int row, Sum sum, Terms terms) const
    {
        const Sum value = as<Sum>(terms.rhs) + sum * weight, added = as<Sum>(terms.base);
        out[row - first_out] =
            as<T>(scale ? multiply_add(as<Sum>(terms.scale), value, added) : value + added);
    }
};

/* One product_terms. Sums are double, since this is also the true residual.
 * Split: even runs of slices for the blocks; a lane for a short row, warps for a long one.
 * Bytes: nnz (sizeof(T) + 2 or 4) + n (index + sizeof(T) for each vector), if `in` stays in cache.
 */
template <class T> __device__ void multiply(const multiply_args &args)
{
    using Sum = Double<T>;
    const product_terms &terms = args.terms;
    const ProductOutput<T, Sum> output = {static_cast<const T *>(terms.rhs),
                                          static_cast<const T *>(terms.base),
                                          terms.scale,
                                          static_cast<T *>(terms.out),
                                          0,
                                          terms.weight,
                                          args.narrow};
    for_each_product<Sum>(args.matrix, args.narrow, static_cast<const T *>(terms.in),
                          even_share(args.matrix.rows), output);
}
