/* Puts a caller's CSR matrix on the card, as the card_matrix that the kernels read. */
#ifndef CGPU_CUDA_LAYOUT_H
#define CGPU_CUDA_LAYOUT_H

#include "cuda/card.h"

/* A card_matrix, with the lists of its long rows that the host makes for it. */
typedef struct {
    card_matrix on_card;
    row_segment *segments;
    int32_t *first_segment;
    int32_t segment_count;
    void *host_memory;
} matrix_layout;

/* Does nothing on the card. Release `host_memory` with free(). */
status plan_layout(matrix_layout *layout, const linear_system *system, operator_role role,
                   error *err);

void carve_layout(matrix_layout *layout, const linear_system *system, operator_role role,
                  arena *plan);

/* How much room on the card the entries need on their way in. */
size_t staging_bytes(const linear_system *system);

status upload_matrix(card *c, const matrix_layout *layout, const linear_system *system,
                     operator_role role, void *staging, int threads, error *err);

/* Deals the slices out to `blocks` blocks by their work in a cycle. Fills in blocks + 1 entries. */
void balance_slices(const matrix_layout *layout, const linear_system *system, int blocks,
                    int32_t *first_slice);

#endif
