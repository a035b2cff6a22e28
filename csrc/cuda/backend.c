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

static status zero_from(const card_backend *gpu, void *vector, int64_t row, error *err)
{
    return zero_on_card(gpu->card, (char *)vector + entry_bytes(gpu, row),
                        entry_bytes(gpu, gpu->base.length - row), err);
}

static status write_vector(card_backend *gpu, void *vector, const void *host, error *err)
{
    const int64_t rows = host ? gpu->base.system->n : 0;
    TRY(upload(gpu->card, vector, host, entry_bytes(gpu, rows), gpu->base.threads, err));
    return zero_from(gpu, vector, rows, err);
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

static status multiply_dense(card_backend *gpu, operator_role role, const void *in, const void *rhs,
                             void *out, error *err)
{
    const linear_system *system = gpu->base.system;
    const dense_block a = {gpu->dense[role], system->type, system->n, system->n, system->n};
    const matrix_form form = system->operators[role].row_major ? TRANSPOSED : AS_IS;
    TRY(rhs ? copy_on_card(gpu, rhs, out, err) : zero_from(gpu, out, system->n, err));
    return dense_product(gpu->card, a, form, rhs ? -1 : 1, in, rhs ? 1 : 0, out, err);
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

static status card_write(backend *be, void *vector, const void *host, error *err)
{
    card_backend *gpu = (card_backend *)be;
    return ON_CARD(gpu->card, write_vector(gpu, vector, host, err));
}

static status card_read(backend *be, const void *vector, void *host, error *err)
{
    card_backend *gpu = (card_backend *)be;
    const size_t bytes = entry_bytes(gpu, be->system->n);
    return ON_CARD(gpu->card, download(gpu->card, host, vector, bytes, be->threads, err));
}

static status card_multiply(backend *be, operator_role role, scalar_type type, const void *in,
                            const void *rhs, void *out, error *err)
{
    card_backend *gpu = (card_backend *)be;
    if (be->system->operators[role].kind == DENSE)
        return ON_CARD(gpu->card, multiply_dense(gpu, role, in, rhs, out, err));
    return ON_CARD(gpu->card, gpu->engine->multiply(gpu, role, type, in, rhs, out, err));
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
    return ON_CARD(gpu->card, gpu->engine->fused_steps(gpu, plan, err));
}

static status vacate(card_backend *gpu, error *err)
{
    for (int role = 0; role < ROLES; role++)
        (void)forget_vendor_matrix(gpu->card, &gpu->matrices[role], err);
    return give_back_block(gpu->card, &gpu->memory, err);
}

static void card_destroy(backend *be)
{
    card_backend *gpu = (card_backend *)be;
    /* The answer is safe by now, or another error is on its way. A card that fails here is
     * broken, and the next call will say so. */
    error ignored, *err = &ignored;
    if (gpu->memory.address)
        (void)ON_CARD(gpu->card, vacate(gpu, err));
    for (int role = 0; role < ROLES; role++)
        free(gpu->layouts[role].host_memory);
    free(gpu);
}

static const backend_operations card_operations = {
    .write = card_write,
    .read = card_read,
    .multiply = card_multiply,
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
    gpu->engine->carve(gpu, plan);
}

static status move_in(card_backend *gpu, size_t bytes, error *err)
{
    const linear_system *system = gpu->base.system;
    TRY(take_block(gpu->card, bytes, &gpu->memory, err));
    carve_backend(gpu, &(arena){.base = gpu->memory.address});
    for (int role = 0; role < ROLES; role++) {
        const linear_operator *op = &system->operators[role];
        if (op->kind == SPARSE)
            TRY(gpu->engine->upload(gpu, role, err));
        else if (op->kind == DENSE)
            TRY(upload(gpu->card, gpu->dense[role], op->dense,
                       entry_bytes(gpu, system->n * system->n), gpu->base.threads, err));
    }
    return OK;
}

static status set_up(card_backend *gpu, error *err)
{
    TRY(gpu->engine->plan(gpu, err));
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
