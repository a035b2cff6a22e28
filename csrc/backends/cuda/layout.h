/* Puts a caller's CSR matrix on the card, as the card_matrix that the kernels read. */
#ifndef CGPU_CUDA_LAYOUT_H
#define CGPU_CUDA_LAYOUT_H

#include "backends/cuda/card.h"

/* A card_matrix, with the lists of its long rows that the host makes for it. */
typedef struct {
    card_matrix on_card;
    row_segment *segments; /* release with free(), which covers the next two as well */
    int32_t *first_segment, *first_long_row;
    size_t list_bytes;
    int32_t segment_count;
    int64_t long_row_cost; /* to the block that owns it */
    int most_blocks;
    entry_findings *findings; /* on the card, for each of those, if the entries come unchecked */
} matrix_layout;

/* For a grid of so many blocks. Does nothing on the card. */
status plan_layout(matrix_layout *layout, const csr_matrix *a, const card *c, int blocks,
                   int threads, error *err);

void carve_layout(matrix_layout *layout, const csr_matrix *a, scalar_type type, bool mixed,
                  arena *plan);

status upload_matrix(card *c, matrix_layout *layout, const csr_matrix *a, scalar_type type,
                     int threads, error *err);

/* New values only. Those from the host are also copied to where `a` keeps its own, if it does. */
status upload_values(card *c, matrix_layout *layout, const csr_matrix *a, scalar_type type,
                     caller_array values, int threads, error *err);

/* Deals the slices out to `blocks` blocks by their entries, and by so many numbers for each row.
 * Fills in blocks + 1 entries. */
void balance_slices(const matrix_layout *layout, const csr_matrix *a, int64_t row_cost, int blocks,
                    int32_t *first_slice);

#endif
