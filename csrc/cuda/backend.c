/* The frame of a card's back end: see engine.h. */
#include <inttypes.h>
#include <stdlib.h>

#include "cuda/engine.h"
#include "cuda/memory.h"
#include "system/threads.h"

enum {
    MAX_ROWS = INT32_MAX - 4095, /* kernels number rows in 32 bits, and look a block ahead */
    /* With less work in a step, one more block costs more in the barriers than it saves. */
    WORK_PER_BLOCK = 8192,
};

static size_t entry_bytes(const card_backend *gpu, int64_t entries)
{
    return entries * scalar_bytes(gpu->base.system->type);
}

static status zero_between(const card_backend *gpu, void *vector, int64_t first, int64_t rows,
                           error *err)
{
    return zero_on_card(gpu->card, (char *)vector + entry_bytes(gpu, first),
                        entry_bytes(gpu, round_up(rows, VECTOR_PADDING) - first), err);
}

/* A caller's array on the card is its own again as soon as an operation returns. */
static status drain(const card_backend *gpu, error *err)
{
    return CU(StreamSynchronize, gpu->card->stream);
}

static status write_vector(card_backend *gpu, void *vector, caller_array from, int64_t rows,
                           error *err)
{
    if (from.data && from.on_card) {
        gather_args args = {from, vector, rows};
        TRY(launch(gpu->card, KERNEL_gather, gpu->base.system->type, blocks_for(gpu->card, rows),
                   &args, err));
        return drain(gpu, err);
    }
    const int64_t given = from.data ? rows : 0;
    TRY(upload(gpu->card, vector, from.data, entry_bytes(gpu, given), gpu->base.threads, err));
    return zero_between(gpu, vector, given, rows, err);
}

static status read_vector(card_backend *gpu, const void *vector, caller_array to, error *err)
{
    if (!to.on_card)
        return download(gpu->card, to.data, vector, entry_bytes(gpu, gpu->base.system->n),
                        gpu->base.threads, err);
    TRY(copy_on_card(gpu, vector, to.data, err));
    return drain(gpu, err);
}

static status renew_values(card_backend *gpu, caller_array values, error *err)
{
    TRY(gpu->operands[0].engine->renew_values(gpu, values, err));
    return drain(gpu, err);
}

status convert_on_card(const card_backend *gpu, scalar_type in_type, const void *in, double factor,
                       scalar_type out_type, void *out, error *err)
{
    convert_args args = {
        in, out, gpu->base.length, factor, is_single(in_type), is_single(out_type)};
    return launch(gpu->card, KERNEL_convert, out_type, gpu->blocks, &args, err);
}

status copy_on_card(const card_backend *gpu, const void *in, void *out, error *err)
{
    const scalar_type type = gpu->base.system->type;
    return in == out ? OK : convert_on_card(gpu, type, in, 1, type, out, err);
}

static status apply_by_library(card_backend *gpu, operator_role role, const void *in, void *out,
                               error *err)
{
    const linear_system *system = gpu->base.system;
    const linear_operator *op = &system->operators[role];
    TRY(zero_between(gpu, out, system->n, system->n, err));
    if (op->kind == DENSE) {
        const dense_block a = {gpu->dense[role], system->type, system->n, system->n, system->n};
        return dense_product(gpu->card, a, op->row_major ? TRANSPOSED : AS_IS, 1, in, 0, out, err);
    }
    vendor_matrix *factors = &gpu->operands[op->matrix].vendor;
    TRY(triangular_solve(gpu->card, factors, UNIT_LOWER, in, gpu->between, err));
    return triangular_solve(gpu->card, factors, UPPER, gpu->between, out, err);
}

static status send_weights(card_backend *gpu, vectors basis, const cplx *weights, error *err)
{
    if (basis.count == 0)
        return OK;
    char *slot;
    TRY(take_slot(gpu->card, &slot, err));
    const int parts = is_complex(basis.type) ? 2 : 1;
    for (int i = 0; i < basis.count * parts; i++) {
        const double part = i % parts ? weights[i / parts].im : weights[i / parts].re;
        if (is_single(basis.type))
            ((float *)slot)[i] = (float)part;
        else
            ((double *)slot)[i] = part;
    }
    return send_slot(gpu->card, gpu->weights, basis.count * scalar_bytes(basis.type), err);
}

static status card_write(backend *be, void *vector, caller_array from, int64_t rows, error *err)
{
    card_backend *gpu = (card_backend *)be;
    return ON_CARD(gpu->card, write_vector(gpu, vector, from, rows, err));
}

static status card_read(backend *be, const void *vector, caller_array to, error *err)
{
    card_backend *gpu = (card_backend *)be;
    return ON_CARD(gpu->card, read_vector(gpu, vector, to, err));
}

static status card_finish(backend *be, error *err)
{
    card_backend *gpu = (card_backend *)be;
    return ON_CARD(gpu->card, drain(gpu, err));
}

static status card_renew_values(backend *be, caller_array values, error *err)
{
    card_backend *gpu = (card_backend *)be;
    return ON_CARD(gpu->card, renew_values(gpu, values, err));
}

static status card_multiply(backend *be, int matrix, scalar_type type, product_terms terms,
                            error *err)
{
    card_backend *gpu = (card_backend *)be;
    return ON_CARD(gpu->card,
                   gpu->operands[matrix].engine->multiply(gpu, matrix, type, terms, err));
}

static status card_apply(backend *be, operator_role role, const void *in, void *out, error *err)
{
    card_backend *gpu = (card_backend *)be;
    return ON_CARD(gpu->card, apply_by_library(gpu, role, in, out, err));
}

static status card_project(backend *be, vectors basis, const void *w, cplx *dots, error *err)
{
    card_backend *gpu = (card_backend *)be;
    return ON_CARD(gpu->card, gpu->engine->project(gpu, basis, w, dots, err));
}

static status card_subtract(backend *be, vectors basis, const cplx *weights, double factor,
                            const void *in, void *out, double *squares, error *err)
{
    card_backend *gpu = (card_backend *)be;
    TRY(ON_CARD(gpu->card, send_weights(gpu, basis, weights, err)));
    return ON_CARD(gpu->card, gpu->engine->subtract(gpu, basis, factor, in, out, squares, err));
}

static status card_combine(backend *be, vectors basis, const cplx *weights, double factor,
                           const void *in, void *out, error *err)
{
    card_backend *gpu = (card_backend *)be;
    TRY(ON_CARD(gpu->card, send_weights(gpu, basis, weights, err)));
    return ON_CARD(gpu->card, gpu->engine->combine(gpu, basis, factor, in, out, err));
}

static status card_convert(backend *be, scalar_type in_type, const void *in, double factor,
                           scalar_type out_type, void *out, error *err)
{
    card_backend *gpu = (card_backend *)be;
    return ON_CARD(gpu->card, convert_on_card(gpu, in_type, in, factor, out_type, out, err));
}

static status card_fused_steps(backend *be, cycle_plan *plan, error *err)
{
    card_backend *gpu = (card_backend *)be;
    return ON_CARD(gpu->card, run_fused(gpu, plan, err));
}

static status vacate(card_backend *gpu, error *err)
{
    for (int i = 0; i < gpu->base.system->matrix_count; i++)
        (void)forget_vendor_matrix(gpu->card, &gpu->operands[i].vendor, err);
    return gpu->base.leaves_no_cache ? free_block(gpu->card, &gpu->memory, err)
                                     : give_back_block(gpu->card, &gpu->memory, err);
}

static void card_destroy(backend *be)
{
    card_backend *gpu = (card_backend *)be;
    /* The answer is safe by now, or another error is on its way. A card that fails here is
     * broken, and the next call will say so. */
    error ignored, *err = &ignored;
    if (gpu->memory.address)
        (void)ON_CARD(gpu->card, vacate(gpu, err));
    for (int i = 0; i < be->system->matrix_count; i++)
        free(gpu->operands[i].native.segments);
    free(gpu);
}

static const backend_operations card_operations = {
    .write = card_write,
    .read = card_read,
    .finish = card_finish,
    .renew_values = card_renew_values,
    .multiply = card_multiply,
    .apply = card_apply,
    .project = card_project,
    .subtract = card_subtract,
    .combine = card_combine,
    .convert = card_convert,
    .fused_steps = card_fused_steps,
    .destroy = card_destroy,
};

static void carve_backend(card_backend *gpu, arena *plan)
{
    const linear_system *system = gpu->base.system;
    gpu->weights = carve(plan, (size_t)system->restart + 1, sizeof(cplx));
    carve_vectors(&gpu->base, plan);
    for (int role = 0; role < ROLES; role++)
        if (system->operators[role].kind == DENSE)
            gpu->dense[role] = carve(plan, system->n, entry_bytes(gpu, system->n));
    gpu->partials = carve(plan, (size_t)system->restart + 2, gpu->blocks * sizeof(cplx));
    gpu->between =
        carve(plan, has_operator(system, TRIANGULAR) ? system->n : 0, entry_bytes(gpu, 1));
    for (int i = 0; i < system->matrix_count; i++)
        gpu->operands[i].engine->carve(gpu, i, plan);
    carve_fused(gpu, plan);
}

static status move_in(card_backend *gpu, size_t bytes, error *err)
{
    const linear_system *system = gpu->base.system;
    TRY(take_block(gpu->card, bytes, &gpu->memory, err));
    carve_backend(gpu, &(arena){.base = gpu->memory.address});
    for (int i = 0; i < system->matrix_count; i++)
        TRY(gpu->operands[i].engine->upload(gpu, i, err));
    for (int role = 0; role < ROLES; role++)
        if (system->operators[role].kind == DENSE)
            TRY(upload(gpu->card, gpu->dense[role], system->operators[role].dense,
                       entry_bytes(gpu, system->n * system->n), gpu->base.threads, err));
    TRY(upload_fused(gpu, err));
    return drain(gpu, err);
}

static const engine *engine_for(const card_backend *gpu, int matrix)
{
    for (int role = 0; role < ROLES; role++) {
        const linear_operator *op = &gpu->base.system->operators[role];
        if (op->matrix == matrix && (op->kind == SPARSE || op->kind == TRIANGULAR))
            return op->kind == SPARSE ? gpu->engine : &vendor_engine;
    }
    return &native_engine;
}

static status set_up(card_backend *gpu, error *err)
{
    for (int i = 0; i < gpu->base.system->matrix_count; i++) {
        gpu->operands[i].engine = engine_for(gpu, i);
        TRY(gpu->operands[i].engine->plan(gpu, i, err));
    }
    plan_fused(gpu);
    arena plan = {0};
    carve_backend(gpu, &plan);
    return ON_CARD(gpu->card, move_in(gpu, plan.bytes, err));
}

status gpu_backend_create(const linear_system *system, int ordinal, bool vendor, launch_caps caps,
                          backend **created, error *err)
{
    if (system->n > MAX_ROWS)
        return FAIL(NO_CARD_MEMORY, "a card solves for at most %d unknowns, not %" PRId64, MAX_ROWS,
                    system->n);
    card *c = &cards[ordinal];
    const int64_t work = step_work(system, false);
    const int64_t blocks = caps.blocks ? caps.blocks : divide_up(work, WORK_PER_BLOCK);
    void *memory;
    TRY(allocate(&memory, sizeof(card_backend), "a back end", err));
    card_backend *gpu = memory;
    *gpu = (card_backend){
        .base = {.ops = &card_operations,
                 .system = system,
                 .length = round_up(system->n, VECTOR_PADDING),
                 .threads = threads_for(step_work(system, true))},
        .engine = vendor ? &vendor_engine : &native_engine,
        .card = c,
        .blocks = (int)smaller(blocks, c->max_blocks),
        .caps = caps,
    };
    const status result = set_up(gpu, err);
    if (result == OK)
        *created = &gpu->base;
    else
        card_destroy(&gpu->base);
    return result;
}
