/* A whole Arnoldi cycle in one launch, from the residual to the new x. */
#pragma once

#include "kernels/basis.cuh"
#include "kernels/matrix.cuh"

static_assert(sizeof(cycle_args) <= 4096);

/* Every block keeps its own copy of the small problem and updates it from the same sums, so all
 * take the same decisions without telling each other. */
struct CycleScalars {
    cycle_state state;
    candidate w;
    double squares;
    bool repeat_pass;
};
static_assert(sizeof(CycleScalars) <= CYCLE_SCALARS_BYTES);

template <class T> class Cycle
{
  public:
    __device__ explicit Cycle(const cycle_args &launch)
        : args(launch),
          own{launch.first_slice[blockIdx.x] * WARP,
              (launch.first_slice[blockIdx.x + 1] - launch.first_slice[blockIdx.x]) * WARP},
          basis(launch.basis, own)
    {
        basis.shared = shared_at<T>(cycle_shared_bytes(restart()));
        basis.resident = args.resident;
        basis.resident_rows = args.resident_rows;
    }

    __device__ void run()
    {
        if (threadIdx.x == 0)
            scalars().state = args.state;
        if (args.state.steps == 0)
            begin();
        else
            copy_small_problem(args.saved, small_problem().column);
        grid_barrier();

        /* The product does not wait for the last step's rotations, which one warp applies
         * meanwhile. A cycle that ends early thus makes one product too many. */
        for (int step = args.state.steps; step < args.pause_at; step++) {
            apply_operator(step);
            __syncthreads();
            if (scalars().state.end != CYCLE_RUNNING || !orthogonalise(step))
                break;
            if (warp() == warps() - 1)
                rotate(step);
        }
        grid_barrier(); /* the first block's triangle is whole */

        const cycle_state state = scalars().state;
        if (state.end != CYCLE_RUNNING && state.end != CYCLE_OUT_OF_RANGE)
            update_solution(state.columns);
        if (blockIdx.x == 0 && state.end == CYCLE_RUNNING)
            copy_small_problem(small_problem().column, args.saved);
        if (blockIdx.x == 0 && threadIdx.x == 0)
            *args.result = state;
    }

  private:
    const cycle_args &args;
    const Rows own;
    Basis<T> basis;

    static constexpr size_t SMALL_PROBLEM_AT = BLOCK_SCRATCH_BYTES + CYCLE_SCALARS_BYTES;

    template <class U> static __device__ U *shared_at(size_t offset)
    {
        return reinterpret_cast<U *>(reinterpret_cast<char *>(shared_memory) + offset);
    }

    static __device__ CycleScalars &scalars()
    {
        return *shared_at<CycleScalars>(BLOCK_SCRATCH_BYTES);
    }

    __device__ int restart() const
    {
        return args.basis.count - 1;
    }

    __device__ hessenberg small_problem() const
    {
        return hessenberg_at(shared_at<cplx>(SMALL_PROBLEM_AT), restart());
    }

    __device__ cplx *dots() const
    {
        return shared_at<cplx>(SMALL_PROBLEM_AT + hessenberg_bytes(restart()));
    }

    __device__ T *weights() const
    {
        return reinterpret_cast<T *>(dots() + args.basis.count);
    }

    /* Other blocks gather from the newest vector, so a resident one is also written to the first
     * vector's place in global memory, which is otherwise unused. */
    __device__ T *published_copy(int i) const
    {
        return i < basis.resident ? basis.global : nullptr;
    }

    __device__ T *published(int i) const
    {
        return static_cast<T *>(args.basis.data) + (i < basis.resident ? 0 : i) * basis.length;
    }

    __device__ void copy_small_problem(const void *from, void *to) const
    {
        const int count = int(hessenberg_bytes(restart()) / sizeof(double));
        for (int i = int(threadIdx.x); i < count; i += int(blockDim.x))
            static_cast<double *>(to)[i] = static_cast<const double *>(from)[i];
    }

    __device__ void begin() const
    {
        if (threadIdx.x == 0) {
            const hessenberg h = small_problem();
            hessenberg_begin(&h);
        }
        for (int i = int(threadIdx.x); i < own.count; i += int(blockDim.x))
            basis[0][i] = basis.global[i] =
                as<T>(scaled_entry<T>(args.start, args.narrow, own.first + i, args.start_factor));
    }

    __device__ T *stage_vector(int number, int step) const
    {
        if (number == STAGE_INPUT)
            return published(step);
        if (number == STAGE_DIRECTION)
            return static_cast<T *>(args.directions) + step * basis.length;
        return static_cast<T *>(args.op.vectors[number]);
    }

    /* From basis[step] to basis[step + 1]. */
    __device__ void apply_operator(int step) const
    {
#pragma unroll 1
        for (int i = 0; i < args.op.stage_count; i++) {
            const stage &s = args.op.stages[i];
            const card_matrix &a = args.op.matrices[s.matrix];
            const Rows rows = a.rows == args.op.matrices[0].rows ? own : even_share(a.rows);
            if (i > 0) {
                grid_barrier();
                if (scalars().state.end != CYCLE_RUNNING)
                    return;
            }
            const bool is_last = s.out == STAGE_OUTPUT;
            const ProductOutput<T, T> output = {stage_vector(s.rhs, step),
                                                stage_vector(s.base, step),
                                                args.op.vectors[s.scale],
                                                is_last ? basis[step + 1]
                                                        : stage_vector(s.out, step),
                                                is_last ? own.first : 0,
                                                Real<T>(s.weight),
                                                args.narrow};
            for_each_product<T>(a, args.narrow, stage_vector(s.in, step), rows, output);
        }
    }

    /* Classical Gram-Schmidt on basis[step + 1]. False if its size is out of range. */
    __device__ bool orthogonalise(int step) const
    {
        const int count = step + 1;
        T *w = basis[count];
        T *dot_partials = static_cast<T *>(args.partials) + gridDim.x;
        Real<T> *square_partials = static_cast<Real<T> *>(args.partials);
        CycleScalars &shared = scalars();
#pragma unroll 1
        for (bool first_pass = true;; first_pass = false) {
            store_block_dots(basis, count + 1, w, dot_partials);
            grid_barrier();
            total_partials(dot_partials, count + 1, dots());
            __syncthreads();
            if (warp() == 0)
                plan_pass(count, first_pass);
            __syncthreads();
            if (shared.state.end == CYCLE_OUT_OF_RANGE)
                return false;

            subtract_rows(basis, count, weights(), Real<T>(shared.w.factor), w, w,
                          published_copy(count), square_partials);
            grid_barrier();
            if (warp() == 0) {
                const double squares = sum_over_blocks(square_partials);
                if (lane() == 0) {
                    shared.squares = squares;
                    shared.repeat_pass = first_pass && needs_second_pass(&shared.state, &shared.w,
                                                                         Traits<T>::type, squares);
                }
            }
            __syncthreads();
            if (!shared.repeat_pass)
                return true;
        }
    }

    /* One warp's work: many cards are slow in double precision. */
    __device__ void plan_pass(int count, bool first_pass) const
    {
        CycleScalars &shared = scalars();
        const hessenberg h = small_problem();
        const double unit = first_pass ? h.inverse_norm[count - 1] : shared.w.unit;
        const double squares = dots()[count].re;
        const double projected =
            warp_sum(record_projection(&h, dots(), count, unit, first_pass, lane(), WARP));
        for (int i = lane(); i < count; i += WARP)
            weights()[i] = from_cplx<T>(dots()[i]);
        __syncwarp();
        if (lane() == 0) {
            plan_subtraction(&shared.w, unit, squares, projected, first_pass);
            if (!squares_in_range(Traits<T>::type, squares))
                shared.state.end = CYCLE_OUT_OF_RANGE;
        }
    }

    __device__ void rotate(int step) const
    {
        CycleScalars &shared = scalars();
        const hessenberg h = small_problem();
        if (lane() == 0)
            finish_step(&shared.state, &h, &shared.w, Traits<T>::type, shared.squares);
        __syncwarp();
        if (blockIdx.x == 0 && lane() == 0)
            args.estimates[step] = shared.state.estimate;
        if (blockIdx.x == 0)
            for (int i = lane(); i <= step; i += WARP)
                args.triangle[triangle_offset(step) + i] = h.column[i];
    }

    __device__ void update_solution(int columns) const
    {
        if (warp() == 0) {
            const hessenberg h = small_problem();
            for (int column = columns - 1; column >= 0; column--) {
                const cplx weight = eliminate_column(&h, args.triangle, column, lane(), WARP);
                if (lane() == 0)
                    weights()[column] = from_cplx<T>(weight);
                __syncwarp();
            }
        }
        __syncthreads();
        Basis<T> searched = basis;
        if (args.directions)
            searched = Basis<T>({args.directions, basis.length, columns}, own);
        combine_rows(searched, columns, weights(), args.x_factor, args.narrow, args.x_in,
                     args.x_out, own);
    }
};

/* Steps of GMRES until the cycle ends, and then x_out; or until `pause_at`, and then its state.
 * Split: each block owns a run of rows of about equal work, in every sweep.
 * Bytes of step j: the product's, and (2 j + 6) n sizeof(T) less what is in shared memory.
 * Grid barriers of a step: two for each Gram-Schmidt pass, one more for each stage of a
 * preconditioner, and one for each product with long rows. */
template <class T> __device__ void cycle(const cycle_args &args)
{
    Cycle<T>(args).run();
}
