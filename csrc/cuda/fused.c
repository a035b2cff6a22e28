/* Launches the kernel that runs a whole cycle. */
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

/* The kernel's number for `scratch`, and where its estimates follow its state in a slot. */
enum {
    STAGE_SCRATCH = MAX_FUSED_VECTORS - 1,
    ESTIMATES_AT = 256
};

static int steps_in_a_launch(const card_backend *gpu)
{
    const linear_system *system = gpu->base.system;
    const double bytes = (double)step_work(system, false) * (double)scalar_bytes(system->type);
    const double seconds =
        BARRIER_SECONDS_PER_STEP + bytes / (gpu->blocks * BYTES_PER_SECOND_PER_BLOCK);
    return gpu->caps.launch_steps ? gpu->caps.launch_steps : (int)ceil(LAUNCH_SECONDS / seconds);
}

void plan_fused(card_backend *gpu)
{
    const linear_system *system = gpu->base.system;
    fused_setup *fused = &gpu->fused;
    fused->shared_bytes = gpu->card->shared_bytes;
    if (gpu->caps.shared_bytes)
        fused->shared_bytes = (int)smaller(fused->shared_bytes, gpu->caps.shared_bytes);
    fused->launch_steps = steps_in_a_launch(gpu);
    gpu->base.fuses = gpu->engine == &native_engine && is_all_sparse(system) &&
                      system->matrix_count <= MAX_FUSED_MATRICES &&
                      system->program.stage_count + ROLES <= MAX_FUSED_STAGES &&
                      system->program.vector_count <= STAGE_SCRATCH &&
                      cycle_shared_bytes(system->restart) <= (size_t)fused->shared_bytes / 2;
}

void carve_fused(card_backend *gpu, arena *plan)
{
    const int restart = gpu->base.system->restart;
    if (!gpu->base.fuses)
        return;
    gpu->fused.first_slice = carve(plan, gpu->blocks + 1, sizeof(int32_t));
    gpu->fused.triangle = carve(plan, triangle_offset(restart), sizeof(cplx));
    gpu->fused.saved = carve(plan, 1, hessenberg_bytes(restart));
}

status upload_fused(card_backend *gpu, error *err)
{
    if (!gpu->base.fuses)
        return OK;
    char *slot;
    TRY(take_slot(gpu->card, &slot, err));
    int32_t *first_slice = (int32_t *)slot;
    balance_slices(&gpu->operands[0].native, gpu->base.system, gpu->blocks, first_slice);
    for (int block = 0; block < gpu->blocks; block++)
        gpu->fused.most_rows = (int32_t)larger(
            gpu->fused.most_rows, (first_slice[block + 1] - first_slice[block]) * WARP);
    return send_slot(gpu->card, gpu->fused.first_slice, (gpu->blocks + 1) * sizeof(int32_t), err);
}

static uint8_t renumbered(uint8_t vector, uint8_t in, uint8_t out)
{
    return vector == STAGE_INPUT ? in : vector == STAGE_OUTPUT ? out : vector;
}

static void append_operator(fused_operator *chain, const linear_system *system, operator_role role,
                            uint8_t in, uint8_t out)
{
    const linear_operator *op = &system->operators[role];
    if (op->kind == SPARSE)
        chain->stages[chain->stage_count++] = (stage){
            .matrix = (uint8_t)op->matrix, .in = in, .out = out, .weight = gain_of(system, role)};
    for (int i = 0; op->kind == STAGED && i < system->program.stage_count; i++) {
        stage s = system->program.stages[i];
        s.in = renumbered(s.in, in, out);
        s.rhs = renumbered(s.rhs, in, out);
        s.base = renumbered(s.base, in, out);
        s.out = renumbered(s.out, in, out);
        chain->stages[chain->stage_count++] = s;
    }
}

static void chain_operators(const card_backend *gpu, bool narrow, fused_operator *chain)
{
    const backend *be = &gpu->base;
    const linear_system *system = be->system;
    for (int i = 0; i < system->matrix_count; i++)
        chain->matrices[i] = gpu->operands[i].native.on_card;
    for (int i = FIRST_OWN_VECTOR; i < system->program.vector_count; i++)
        chain->vectors[i] = be->stage_vectors[i];
    chain->vectors[STAGE_SCRATCH] = be->scratch;
    const bool has_left = system->operators[LEFT_PRECONDITIONER].kind != NO_OPERATOR;
    append_operator(chain, system, RIGHT_PRECONDITIONER, STAGE_INPUT, STAGE_DIRECTION);
    append_operator(chain, system, MATRIX, be->directions ? STAGE_DIRECTION : STAGE_INPUT,
                    has_left ? STAGE_SCRATCH : STAGE_OUTPUT);
    append_operator(chain, system, LEFT_PRECONDITIONER, STAGE_SCRATCH, STAGE_OUTPUT);
    for (stage *s = chain->stages; s < chain->stages + chain->stage_count; s++)
        s->weight = stored_weight(&chain->matrices[s->matrix], s->weight, narrow);
}

/* Shared memory does not outlive a launch, so it holds the basis only of a cycle that fits in one.
 */
static int resident_vectors(const card_backend *gpu, const cycle_plan *plan)
{
    const fused_setup *fused = &gpu->fused;
    const int restart = gpu->base.system->restart;
    const size_t room = fused->shared_bytes - cycle_shared_bytes(restart);
    const int64_t fitting = (int64_t)(room / (fused->most_rows * scalar_bytes(plan->type)));
    /* Stages gain more from the cache than the sweeps would from the memory taken out of it. */
    if (has_operator(gpu->base.system, STAGED))
        return 0;
    if (plan->state.steps > 0 || plan->state.max_steps > fused->launch_steps ||
        fitting < FEWEST_RESIDENT)
        return 0;
    return (int)smaller(fitting, restart + 1);
}

status run_fused(card_backend *gpu, cycle_plan *plan, error *err)
{
    const backend *be = &gpu->base;
    const fused_setup *fused = &gpu->fused;
    char *slot;
    TRY(take_slot(gpu->card, &slot, err));
    cycle_args args = {
        .state = plan->state,
        .basis = {be->basis, be->length, be->system->restart + 1},
        .first_slice = fused->first_slice,
        .start = plan->start,
        .x_in = plan->x_in,
        .x_out = plan->x_out,
        .directions = be->directions,
        .start_factor = plan->start_factor,
        .x_factor = plan->x_factor,
        .partials = gpu->partials,
        .triangle = fused->triangle,
        .saved = fused->saved,
        .result = slot_on_card(gpu->card),
        .estimates = (double *)((char *)slot_on_card(gpu->card) + ESTIMATES_AT),
        .pause_at =
            (int32_t)smaller(plan->state.max_steps, plan->state.steps + fused->launch_steps),
        .resident = resident_vectors(gpu, plan),
        .resident_rows = fused->most_rows,
        .narrow = plan->type != be->system->type,
    };
    chain_operators(gpu, args.narrow, &args.op);
    const size_t shared_bytes =
        cycle_shared_bytes(be->system->restart) +
        (size_t)args.resident * args.resident_rows * scalar_bytes(plan->type);
    TRY(driver_check(
        try_launch(gpu->card, KERNEL_cycle, plan->type, gpu->blocks, shared_bytes, &args),
        "cuLaunchCooperativeKernel", err));
    TRY(CU(StreamSynchronize, gpu->card->stream));
    memcpy(&plan->state, slot, sizeof plan->state);
    for (int step = args.state.steps; step < plan->state.steps; step++)
        plan->estimates[step] = ((const double *)(slot + ESTIMATES_AT))[step];
    return OK;
}
