/* The engine that launches cgpu's own kernels. They leave their results in the pinned ring. */
#include <string.h>

#include "cuda/engine.h"
#include "cuda/memory.h"

/* A launch is bounded, for Ctrl-C and for a display's watchdog. The rates are a slow card's. */
#define LAUNCH_SECONDS 0.05
#define BYTES_PER_SECOND_PER_BLOCK 5e9
#define BARRIER_SECONDS_PER_STEP 2e-5

/* Fewer vectors in shared memory are not worth the cache that it is taken from. */
enum {
    FEWEST_RESIDENT = 4
};

static bool is_sparse(const card_backend *gpu, int role)
{
    return gpu->base.system->operators[role].kind == SPARSE;
}

static int steps_in_a_launch(const card_backend *gpu)
{
    const linear_system *system = gpu->base.system;
    const double bytes = (double)step_work(system, false) * (double)scalar_bytes(system->type);
    const double seconds =
        BARRIER_SECONDS_PER_STEP + bytes / (gpu->blocks * BYTES_PER_SECOND_PER_BLOCK);
    return gpu->caps.launch_steps ? gpu->caps.launch_steps : (int)ceil(LAUNCH_SECONDS / seconds);
}

static status native_plan(card_backend *gpu, error *err)
{
    const linear_system *system = gpu->base.system;
    for (int role = 0; role < ROLES; role++)
        if (is_sparse(gpu, role))
            TRY(plan_layout(&gpu->layouts[role], system, role, err));
    fused_setup *fused = &gpu->fused;
    fused->shared_bytes = gpu->card->shared_bytes;
    if (gpu->caps.shared_bytes)
        fused->shared_bytes = (int)smaller(fused->shared_bytes, gpu->caps.shared_bytes);
    fused->launch_steps = steps_in_a_launch(gpu);
    gpu->base.fuses = is_all_sparse(system) && !is_sparse(gpu, RIGHT_PRECONDITIONER) &&
                      cycle_shared_bytes(system->restart) <= (size_t)fused->shared_bytes / 2;
    return OK;
}

static void native_carve(card_backend *gpu, arena *plan)
{
    const linear_system *system = gpu->base.system;
    for (int role = 0; role < ROLES; role++)
        if (is_sparse(gpu, role))
            carve_layout(&gpu->layouts[role], system, role, plan);
    gpu->staging = carve(plan, 1, staging_bytes(system));
    gpu->partials = carve(plan, (size_t)system->restart + 2, gpu->blocks * sizeof(cplx));
    if (gpu->base.fuses) {
        gpu->fused.first_slice = carve(plan, gpu->blocks + 1, sizeof(int32_t));
        gpu->fused.triangle = carve(plan, triangle_offset(system->restart), sizeof(cplx));
        gpu->fused.saved = carve(plan, 1, hessenberg_bytes(system->restart));
    }
}

static status upload_shares(card_backend *gpu, error *err)
{
    char *slot;
    TRY(take_slot(gpu->card, &slot, err));
    int32_t *first_slice = (int32_t *)slot;
    balance_slices(&gpu->layouts[MATRIX], gpu->base.system, gpu->blocks, first_slice);
    for (int block = 0; block < gpu->blocks; block++)
        gpu->fused.most_rows = (int32_t)larger(
            gpu->fused.most_rows, (first_slice[block + 1] - first_slice[block]) * WARP);
    return send_slot(gpu->card, gpu->fused.first_slice, (gpu->blocks + 1) * sizeof(int32_t), err);
}

static status native_upload(card_backend *gpu, operator_role role, error *err)
{
    TRY(upload_matrix(gpu->card, &gpu->layouts[role], gpu->base.system, role, gpu->staging,
                      gpu->base.threads, err));
    return role == MATRIX && gpu->base.fuses ? upload_shares(gpu, err) : OK;
}

static card_vectors for_kernel(const card_backend *gpu, vectors basis)
{
    return (card_vectors){basis.data, gpu->base.length, basis.count};
}

static bool is_narrow(const card_backend *gpu, scalar_type type)
{
    return type != gpu->base.system->type;
}

static status native_multiply(card_backend *gpu, operator_role role, scalar_type type,
                              const void *in, const void *rhs, void *out, error *err)
{
    multiply_args args = {gpu->layouts[role].on_card, in, rhs, out, is_narrow(gpu, type)};
    return launch(gpu->card, KERNEL_multiply, type, gpu->blocks, &args, err);
}

static status native_project(card_backend *gpu, vectors basis, const void *w, cplx *dots,
                             error *err)
{
    char *slot;
    TRY(take_slot(gpu->card, &slot, err));
    project_args args = {for_kernel(gpu, basis), w, gpu->partials, slot_on_card(gpu->card)};
    TRY(launch(gpu->card, KERNEL_project, basis.type, gpu->blocks, &args, err));
    TRY(CU(StreamSynchronize, gpu->card->stream));
    memcpy(dots, slot, basis.count * sizeof *dots);
    return OK;
}

static status native_subtract(card_backend *gpu, vectors basis, double factor, const void *in,
                              void *out, double *squares, error *err)
{
    char *slot;
    TRY(take_slot(gpu->card, &slot, err));
    subtract_args args = {.vectors = for_kernel(gpu, basis),
                          .weights = gpu->weights,
                          .in = in,
                          .out = out,
                          .factor = factor,
                          .partials = gpu->partials,
                          .squares = slot_on_card(gpu->card)};
    TRY(launch(gpu->card, KERNEL_subtract, basis.type, gpu->blocks, &args, err));
    TRY(CU(StreamSynchronize, gpu->card->stream));
    *squares = ((const cplx *)slot)->re;
    return OK;
}

static status native_combine(card_backend *gpu, vectors basis, double factor, const void *in,
                             void *out, error *err)
{
    combine_args args = {for_kernel(gpu, basis),    gpu->weights, in, out, factor,
                         is_narrow(gpu, basis.type)};
    return launch(gpu->card, KERNEL_combine, basis.type, gpu->blocks, &args, err);
}

/* Shared memory does not outlive a launch, so it holds the basis only of a cycle that fits in one.
 */
static int resident_vectors(const card_backend *gpu, const cycle_plan *plan)
{
    const fused_setup *fused = &gpu->fused;
    const int restart = gpu->base.system->restart;
    const size_t room = fused->shared_bytes - cycle_shared_bytes(restart);
    const int64_t fitting = (int64_t)(room / (fused->most_rows * scalar_bytes(plan->type)));
    if (plan->state.max_steps > fused->launch_steps || fitting < FEWEST_RESIDENT)
        return 0;
    return (int)smaller(fitting, restart + 1);
}

static status native_fused_steps(card_backend *gpu, cycle_plan *plan, error *err)
{
    const backend *be = &gpu->base;
    const fused_setup *fused = &gpu->fused;
    char *slot;
    TRY(take_slot(gpu->card, &slot, err));
    cycle_args args = {
        .matrix = gpu->layouts[MATRIX].on_card,
        .preconditioner = gpu->layouts[LEFT_PRECONDITIONER].on_card,
        .state = plan->state,
        .basis = {be->basis, be->length, be->system->restart + 1},
        .first_slice = fused->first_slice,
        .start = plan->start,
        .x_in = plan->x_in,
        .x_out = plan->x_out,
        .scratch = be->scratch,
        .start_factor = plan->start_factor,
        .x_factor = plan->x_factor,
        .partials = gpu->partials,
        .triangle = fused->triangle,
        .saved = fused->saved,
        .result = slot_on_card(gpu->card),
        .pause_at =
            (int32_t)smaller(plan->state.max_steps, plan->state.steps + fused->launch_steps),
        .resident = resident_vectors(gpu, plan),
        .resident_rows = fused->most_rows,
        .narrow = is_narrow(gpu, plan->type),
    };
    const size_t shared_bytes =
        cycle_shared_bytes(be->system->restart) +
        (size_t)args.resident * args.resident_rows * scalar_bytes(plan->type);
    TRY(driver_check(
        try_launch(gpu->card, KERNEL_cycle, plan->type, gpu->blocks, shared_bytes, &args),
        "cuLaunchCooperativeKernel", err));
    TRY(CU(StreamSynchronize, gpu->card->stream));
    memcpy(&plan->state, slot, sizeof plan->state);
    return OK;
}

const engine native_engine = {
    .plan = native_plan,
    .carve = native_carve,
    .upload = native_upload,
    .multiply = native_multiply,
    .project = native_project,
    .subtract = native_subtract,
    .combine = native_combine,
    .fused_steps = native_fused_steps,
};
