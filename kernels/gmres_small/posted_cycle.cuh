/* A cycle for a system so small that `cycle` would spend most of its time at barriers. */
#pragma once

#include "kernels/gmres/cycle.cuh"
#include "kernels/gmres_small/launch.h"
#include "kernels/gmres_small/letters.cuh"

/* A Basis that the compiler knows to be in shared memory. */
template <class T> struct ResidentBasis {
    T *first;
    int stride;
    unsigned rows;

    __device__ T *operator[](int i) const
    {
        return first + i * stride;
    }

    __device__ int packs() const
    {
        return int(rows / Pack<T>::size);
    }
};

/* Blocks exchange letters, stamped with the number of the Gram-Schmidt pass. The last warp has no
 * rows. It works on the small problem beside the others, and meets them three times in a pass:
 *
 *     the others                          the last warp
 *     dot products, and their sums        the norm of the step before, and its rotation
 *     subtraction
 *     the next product                    whether to repeat the pass; the older rotations
 *
 * A pass that is repeated has made that product in vain. No letter is overwritten before it has
 * been read, since no block gets past the dot products until all have come that far.
 *
 * So few warps wait for each instruction, and what does not change is worked out once. */
template <class T> class PostedCycle : Cycle<T, false>
{
    using Base = Cycle<T, false>;
    using Base::args, Base::matrix, Base::step, Base::is_running, Base::restart;

  public:
    __device__ explicit PostedCycle(const posted_cycle_args &launch)
        : Base(launch.cycles), width(launch.longest_row)
    {
    }

    __device__ void run() const
    {
        this->enter();
        copy_rows();
        clear_letters();
        grid_barrier();
        const bool keeps_books = is_last_warp();
        int newest = 0;
        for (uint32_t pass = 1;; pass++) {
            const Real<T> squares = newest > 0 && has_packs() ? subtract(newest) : 0;
            __syncthreads(); /* polling would slow the warps that subtract */
            if (keeps_books)
                book(newest);
            else
                post_and_multiply(newest, squares, pass);
            __syncthreads();
            if (!scalars().goes_on[0])
                break;
            newest = step() + 1;
            if (keeps_books)
                finish_step_of(pass);
            else if (newest <= args.pause_at)
                project(newest, pass + 1);
            __syncthreads();
            if (!scalars().goes_on[1])
                break;
        }
        this->leave(triangle);
    }

  private:
    const int width, rows = args.resident_rows;
    const unsigned own = threadIdx.x;
    const int row_threads = int(blockDim.x) - WARP;
    /* Those that can have a pack to subtract from. */
    const int pack_warps = min(row_threads, rows / Pack<T>::size + WARP - 1) / WARP;
    const SmallProblem<T> small = this->small_problem();

    /* In shared memory. */
    T *const vectors = shared_at<T>(cycle_shared_bytes(restart()));
    cplx *const triangle = reinterpret_cast<cplx *>(vectors + (restart() + 1) * rows);
    T *const values = reinterpret_cast<T *>(triangle + triangle_offset(restart()));
    int32_t *const columns = reinterpret_cast<int32_t *>(values + width * rows);

    /* They follow the first vector, which `enter` writes. */
    Letter<T> *const row_letters =
        reinterpret_cast<Letter<T> *>(static_cast<T *>(args.basis.data) + args.basis.length);
    Letter<T> *const sum_letters = row_letters + args.basis.length;
    const int dots_in_a_set = int(gridDim.x) * (restart() + 1);
    const int letters_in_a_set = dots_in_a_set + int(gridDim.x) * pack_warps;

    __device__ Letter<T> *dot_letters(uint32_t pass) const
    {
        return sum_letters + (pass & 1) * letters_in_a_set;
    }

    __device__ Letter<Real<T>> *square_letters(uint32_t pass) const
    {
        return reinterpret_cast<Letter<Real<T>> *>(dot_letters(pass) + dots_in_a_set);
    }

    __device__ ResidentBasis<T> resident_basis() const
    {
        return {vectors, rows, unsigned(scalars().own.count)};
    }

    /* Of the first entry of one of the block's rows. The others follow a warp apart. */
    __device__ int place_of(unsigned row) const
    {
        return int(row / WARP * WARP * width + row % WARP);
    }

    /* Out of their slices, and padded with zeros on the diagonal. */
    __device__ void copy_rows() const
    {
        const T *stored =
            static_cast<const T *>(args.narrow ? matrix.narrow_values : matrix.values);
        for (int i = own; i < scalars().own.count; i += int(blockDim.x)) {
            const int row = scalars().own.first + i, length = matrix.short_lengths[row];
            int64_t taken = matrix.slice_starts[row / WARP];
#pragma unroll 4
            for (int k = 0; k < width; k++) {
                const unsigned voters = __ballot_sync(ALL_LANES, k < length);
                const int64_t at = taken + __popc(voters & ((1U << own % WARP) - 1));
                const int offset = matrix.short_offsets
                                       ? static_cast<const int16_t *>(matrix.offsets)[at]
                                       : static_cast<const int32_t *>(matrix.offsets)[at];
                const T value = stored[at];
                values[place_of(i) + k * WARP] = k < length ? value : T{};
                columns[place_of(i) + k * WARP] = k < length ? row + offset : row;
                taken += __popc(voters);
            }
        }
    }

    /* The first vector goes out as that of pass 1. */
    __device__ void clear_letters() const
    {
        post_rows(vectors, int(blockDim.x), 1);
        for (int i = int(blockIdx.x * blockDim.x) + own; i < 2 * letters_in_a_set;
             i += int(gridDim.x * blockDim.x))
            sum_letters[i].post(T{}, 0);
    }

    __device__ void book(int newest) const
    {
        if (newest > 0)
            book_pass<T>(restart());
        if (own % WARP == 0)
            scalars().goes_on[0] = is_running();
    }

    __device__ void finish_step_of(uint32_t pass) const
    {
        finish_last_step<T>(restart(), triangle, [&] {
            return collect<WARP>(square_letters(pass), int(gridDim.x) * pack_warps, own % WARP,
                                 pass);
        });
        if (own % WARP == 0)
            scalars().goes_on[1] = is_running();
    }

    __device__ bool has_packs() const
    {
        return int(own / WARP) < pack_warps;
    }

    __device__ void post_and_multiply(int newest, Real<T> squares, uint32_t pass) const
    {
        if (newest > 0) {
            post_rows(vectors + newest * rows, row_threads, pass);
            if (has_packs())
                post_squares(warp_sum(squares), pass);
            __syncwarp();
        }
        if (newest < args.pause_at)
            multiply(vectors + (newest + 1) * rows, pass);
    }

    __device__ void post_rows(const T *vector, int threads, uint32_t pass) const
    {
#pragma unroll 1
        for (int i = own; i < scalars().own.count; i += threads)
            row_letters[scalars().own.first + i].post(vector[i], pass);
    }

    __device__ void post_squares(Real<T> of_warp, uint32_t pass) const
    {
        if (own % WARP == 0)
            square_letters(pass)[blockIdx.x * pack_warps + own / WARP].post(of_warp, pass);
    }

    __device__ void multiply(T *out, uint32_t pass) const
    {
        constexpr int BATCH = MOST_ENTRIES_IN_FLIGHT * sizeof(float) / sizeof(T);
#pragma unroll 1
        for (int i = own; i < scalars().own.count; i += row_threads) {
            T total{};
#pragma unroll 1
            for (int done = 0; done < width; done += BATCH) {
                const int first = place_of(i) + done * WARP;
                total = total + await_letters<BATCH, T>(
                                    width - done, pass,
                                    [&](int k) { return row_letters + columns[first + k * WARP]; },
                                    [&](int k, T x, T sum) {
                                        return multiply_add(values[first + k * WARP], x, sum);
                                    });
            }
            out[i] = total * Real<T>(args.weight);
        }
    }

    /* A quarter of a warp posts the block's share of a dot product, and collects the others'. */
    __device__ void project(int newest, uint32_t pass) const
    {
        constexpr int QUARTER = WARP / DOTS_PER_WARP;
        const int own_first = own / WARP * DOTS_PER_WARP, stride = row_threads / QUARTER;
        const int quarter = own % WARP / QUARTER;
        const unsigned place = own % QUARTER;
        Letter<T> *const letters = dot_letters(pass);
#pragma unroll 1
        for (int first = own_first; first <= newest; first += stride) {
            const T dot = warp_dots(resident_basis(), first, newest + 1 - first,
                                    vectors + newest * rows, 0, 1);
            if (place == 0 && first + quarter <= newest)
                letters[(first + quarter) * gridDim.x + blockIdx.x].post(dot, pass);
        }
        __syncwarp();
#pragma unroll 1
        for (int first = own_first; first <= newest; first += stride) {
            const int i = first + quarter;
            const cplx total = to_cplx(collect<QUARTER>(letters + min(i, newest) * gridDim.x,
                                                        int(gridDim.x), place, pass));
            if (place > 0 || i > newest)
                continue;
            small.dots[i] = total;
            if (i < newest - 1) /* the last warp has yet to invert the norm of the next */
                small.weights[i] = from_cplx<T>(subtracted_weight(&small.h, i, total));
            else if (i == newest)
                scalars().factor = pass_factor(Traits<T>::type, total.re);
        }
    }

    /* Returns the thread's share of the squares. */
    __device__ Real<T> subtract(int newest) const
    {
        const ResidentBasis<T> basis = resident_basis();
        const int last = newest - 1;
        const T last_weight = from_cplx<T>(subtracted_weight(&small.h, last, small.dots[last]));
        const Real<T> factor = Real<T>(scalars().factor);
        Real<T> squares = 0;
#pragma unroll 1
        for (int pack = own; pack < basis.packs(); pack += row_threads) {
            Pack<T> sum{};
            const auto add = [&](int i, T weight) {
                const Pack<T> term = load_pack(basis[i], pack);
#pragma unroll
                for (int e = 0; e < Pack<T>::size; e++)
                    sum.entry[e] = multiply_add(term.entry[e], weight, sum.entry[e]);
            };
#pragma unroll 4
            for (int i = 0; i < last; i++)
                add(i, small.weights[i]);
            add(last, last_weight);
            Pack<T> rest = load_pack(basis[newest], pack);
#pragma unroll
            for (int e = 0; e < Pack<T>::size; e++) {
                rest.entry[e] = (rest.entry[e] - sum.entry[e]) * factor;
                squares += squared_size(rest.entry[e]);
            }
            store_pack(basis[newest], pack, rest);
        }
        return squares;
    }
};

/* `cycle` with one grid barrier in all.
 * Split: a grid for each column, whose blocks own runs of rows as there.
 * Bytes of a step: a letter for each entry, from L2. All else is in shared memory. */
template <class T> __device__ void posted_cycle(const posted_cycle_args &args)
{
    PostedCycle<T>(args).run();
}
