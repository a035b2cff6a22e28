/* A card's back end is one of two engines inside a common frame. The frame (backend.c) owns the
 * memory, the transfers and dense matrices, and calls the engine on the card (see ON_CARD). */
#ifndef CGPU_CUDA_ENGINE_H
#define CGPU_CUDA_ENGINE_H

#include "cuda/layout.h"
#include "cuda/libraries.h"

typedef struct engine engine;

/* What the fused kernel needs besides the vectors. */
typedef struct {
    int32_t *first_slice;
    cplx *triangle;
    void *saved;
    int shared_bytes, launch_steps;
    int32_t most_rows; /* in one block */
} fused_setup;

typedef struct {
    backend base;
    const engine *engine;
    card *card;
    int blocks;
    launch_caps caps;
    card_block memory;
    void *weights; /* restart + 1 numbers */
    void *dense[ROLES];
    /* The native engine's. */
    matrix_layout layouts[ROLES];
    void *partials, *staging;
    fused_setup fused;
    /* The vendor engine's. */
    vendor_matrix matrices[ROLES];
} card_backend;

/* The operations are those of backend_operations, with their weights already in `weights`. */
struct engine {
    status (*plan)(card_backend *gpu, error *err); /* on the host */
    void (*carve)(card_backend *gpu, arena *plan);
    status (*upload)(card_backend *gpu, operator_role role, error *err);
    status (*multiply)(card_backend *gpu, operator_role role, scalar_type type, const void *in,
                       const void *rhs, void *out, error *err);
    status (*project)(card_backend *gpu, vectors basis, const void *w, cplx *dots, error *err);
    status (*subtract)(card_backend *gpu, vectors basis, double factor, const void *in, void *out,
                       double *squares, error *err);
    status (*combine)(card_backend *gpu, vectors basis, double factor, const void *in, void *out,
                      error *err);
    status (*fused_steps)(card_backend *gpu, cycle_plan *plan, error *err);
};

extern const engine native_engine, vendor_engine;

/* Both engines copy and scale with this one kernel. */
status convert_on_card(const card_backend *gpu, scalar_type in_type, const void *in, double factor,
                       scalar_type out_type, void *out, error *err);

status copy_on_card(const card_backend *gpu, const void *in, void *out, error *err);

#endif
