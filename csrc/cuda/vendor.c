/* The engine on cuSPARSE's product and cuBLAS's gemv. It never reads a vector's padding. */
#include "cuda/engine.h"
#include "cuda/memory.h"

static size_t index_bytes(const vendor_matrix *a)
{
    return a->wide_indices ? sizeof(int64_t) : sizeof(int32_t);
}

static status vendor_plan(card_backend *gpu, error *err)
{
    (void)err;
    const linear_system *system = gpu->base.system;
    for (int role = 0; role < ROLES; role++) {
        const linear_operator *op = &system->operators[role];
        gpu->matrices[role] = (vendor_matrix){.type = system->type,
                                              .rows = op->kind == SPARSE ? system->n : 0,
                                              .entries = op->csr.entries,
                                              .wide_indices = op->csr.wide_indices};
    }
    return OK;
}

static void vendor_carve(card_backend *gpu, arena *plan)
{
    for (int role = 0; role < ROLES; role++) {
        vendor_matrix *a = &gpu->matrices[role];
        a->indices = carve(plan, a->entries, index_bytes(a));
        a->values = carve(plan, a->entries, scalar_bytes(a->type));
        a->indptr = carve(plan, a->rows + 1, index_bytes(a));
    }
}

static status vendor_upload(card_backend *gpu, operator_role role, error *err)
{
    const csr_matrix *from = &gpu->base.system->operators[role].csr;
    const vendor_matrix *a = &gpu->matrices[role];
    const int threads = gpu->base.threads;
    TRY(upload(gpu->card, a->indptr, from->indptr, (a->rows + 1) * index_bytes(a), threads, err));
    TRY(upload(gpu->card, a->indices, from->indices, a->entries * index_bytes(a), threads, err));
    return upload(gpu->card, a->values, from->values, a->entries * scalar_bytes(a->type), threads,
                  err);
}

static status vendor_multiply(card_backend *gpu, operator_role role, scalar_type type,
                              const void *in, const void *rhs, void *out, error *err)
{
    (void)type;
    vendor_matrix *a = &gpu->matrices[role];
    if (!rhs)
        return sparse_product(gpu->card, a, gpu->base.system->operators[role].gain, in, 0, out,
                              err);
    TRY(copy_on_card(gpu, rhs, out, err));
    return sparse_product(gpu->card, a, -1, in, 1, out, err);
}

static dense_block as_block(const card_backend *gpu, vectors basis)
{
    return (dense_block){basis.data, basis.type, gpu->base.system->n, basis.count,
                         gpu->base.length};
}

static double part_at(const void *numbers, scalar_type type, int index)
{
    return is_single(type) ? ((const float *)numbers)[index] : ((const double *)numbers)[index];
}

static status vendor_project(card_backend *gpu, vectors basis, const void *w, cplx *dots,
                             error *err)
{
    const scalar_type type = basis.type;
    TRY(dense_product(gpu->card, as_block(gpu, basis), ADJOINT, 1, w, 0, gpu->weights, err));
    char *slot;
    TRY(fetch_slot(gpu->card, &slot, gpu->weights, basis.count * scalar_bytes(type), err));
    for (int i = 0; i < basis.count; i++)
        dots[i] = is_complex(type)
                      ? cplx_of(part_at(slot, type, 2 * i), part_at(slot, type, 2 * i + 1))
                      : cplx_of(part_at(slot, type, i), 0);
    return OK;
}

static status vendor_subtract(card_backend *gpu, vectors basis, double factor, const void *in,
                              void *out, double *squares, error *err)
{
    TRY(copy_on_card(gpu, in, out, err));
    TRY(dense_product(gpu->card, as_block(gpu, basis), AS_IS, -factor, gpu->weights, factor, out,
                      err));
    cplx dot;
    TRY(vendor_project(gpu, (vectors){out, basis.type, 1}, out, &dot, err));
    *squares = dot.re;
    return OK;
}

static status vendor_combine(card_backend *gpu, vectors basis, double factor, const void *in,
                             void *out, error *err)
{
    TRY(copy_on_card(gpu, in, out, err));
    return dense_product(gpu->card, as_block(gpu, basis), AS_IS, factor, gpu->weights, 1, out, err);
}

const engine vendor_engine = {
    .plan = vendor_plan,
    .carve = vendor_carve,
    .upload = vendor_upload,
    .multiply = vendor_multiply,
    .project = vendor_project,
    .subtract = vendor_subtract,
    .combine = vendor_combine,
};
