#include "cuda/layout.h"

#include "cuda/memory.h"
#include "system/team.h"

enum {
    LONGEST_SHORT_ROW = 512,
    VALUE_ALIGNMENT = 16, /* within a slot, where the values follow the columns */
};

static int64_t row_length(const csr_matrix *a, int64_t row)
{
    return csr_row_start(a, row + 1) - csr_row_start(a, row);
}

static size_t index_bytes(const csr_matrix *a)
{
    return a->wide_indices ? sizeof(int64_t) : sizeof(int32_t);
}

/* Counts the long rows of one slice and their segments, and lists them once there are lists. */
static void cut_long_rows(matrix_layout *layout, const csr_matrix *a, int32_t first_row)
{
    card_matrix *m = &layout->on_card;
    const int32_t end_row = (int32_t)smaller(first_row + WARP, m->rows);
    int64_t long_entries = 0;
    for (int32_t row = first_row; row < end_row; row++)
        long_entries += row_length(a, row) > m->longest_short_row ? row_length(a, row) : 0;
    int64_t position = csr_row_start(a, end_row) - long_entries;
    for (int32_t row = first_row; long_entries > 0 && row < end_row; row++) {
        const int64_t length = row_length(a, row);
        if (length <= m->longest_short_row)
            continue;
        if (layout->segments)
            layout->first_segment[m->long_rows] = layout->segment_count;
        m->long_rows++;
        for (int64_t at = 0; at < length; at += SEGMENT_ENTRIES, layout->segment_count++)
            if (layout->segments)
                layout->segments[layout->segment_count] = (row_segment){
                    position + at, row, (int32_t)smaller(SEGMENT_ENTRIES, length - at)};
        position += length;
    }
}

static void cut_all_long_rows(matrix_layout *layout, const csr_matrix *a)
{
    layout->on_card.long_rows = layout->segment_count = 0;
    for (int32_t row = 0; row < layout->on_card.rows; row += WARP)
        cut_long_rows(layout, a, row);
}

status plan_layout(matrix_layout *layout, const linear_system *system, operator_role role,
                   error *err)
{
    const linear_operator *op = &system->operators[role];
    const csr_matrix *a = &op->csr;
    card_matrix *m = &layout->on_card;
    *m = (card_matrix){
        .gain = op->gain,
        .rows = (int32_t)system->n,
        /* A longer row would keep the other lanes of its warp idle for too long. */
        .longest_short_row = (int32_t)smaller(LONGEST_SHORT_ROW, WARP + 2 * a->entries / system->n),
        .wide_indices = a->wide_indices,
        .short_offsets = a->reach <= INT16_MAX,
    };
    if (a->longest_row <= m->longest_short_row)
        return OK;
    cut_all_long_rows(layout, a);
    const size_t segment_bytes = layout->segment_count * sizeof(row_segment);
    TRY(allocate(&layout->host_memory, segment_bytes + (m->long_rows + 1) * sizeof(int32_t),
                 "the list of long rows", err));
    layout->segments = layout->host_memory;
    layout->first_segment = (int32_t *)((char *)layout->host_memory + segment_bytes);
    cut_all_long_rows(layout, a);
    layout->first_segment[m->long_rows] = layout->segment_count;
    return OK;
}

void carve_layout(matrix_layout *layout, const linear_system *system, operator_role role,
                  arena *plan)
{
    const csr_matrix *a = &system->operators[role].csr;
    card_matrix *m = &layout->on_card;
    m->indptr = carve(plan, system->n + 1, index_bytes(a));
    m->offsets = carve(plan, a->entries, m->short_offsets ? sizeof(int16_t) : sizeof(int32_t));
    m->values = carve(plan, a->entries, scalar_bytes(system->type));
    if (system->mixed)
        m->narrow_values = carve(plan, a->entries, scalar_bytes(narrowed(system->type)));
    m->segments = carve(plan, layout->segment_count, sizeof(row_segment));
    m->first_segment = carve(plan, (size_t)m->long_rows + 1, sizeof(int32_t));
    m->segment_sums = carve(plan, layout->segment_count, sizeof(cplx));
}

size_t staging_bytes(const linear_system *system)
{
    int64_t entries = 0;
    for (int role = 0; role < ROLES; role++)
        entries = larger(entries, system->operators[role].csr.entries);
    const int64_t entry_bytes = (int64_t)(sizeof(int64_t) + scalar_bytes(system->type));
    return smaller(RING_SLOT_BYTES, entries * entry_bytes + VALUE_ALIGNMENT);
}

static status upload_entries(card *c, const card_matrix *m, const csr_matrix *a, scalar_type type,
                             char *staging, int threads, error *err)
{
    const size_t index = index_bytes(a), value = scalar_bytes(type);
    const int64_t per_slot = (int64_t)((RING_SLOT_BYTES - VALUE_ALIGNMENT) / (index + value));
    for (int64_t first = 0; first < a->entries; first += per_slot) {
        const int64_t count = smaller(per_slot, a->entries - first);
        const size_t values_at = round_up(count * (int64_t)index, VALUE_ALIGNMENT);
        char *slot;
        TRY(take_slot(c, &slot, err));
        copy_in_parallel(slot, (const char *)a->indices + first * index, count * index, threads);
        copy_in_parallel(slot + values_at, (const char *)a->values + first * value, count * value,
                         threads);
        TRY(send_slot(c, staging, values_at + count * value, err));
        lay_out_args args = {*m, staging, staging + values_at, first, count};
        const int blocks = (int)smaller(c->max_blocks, divide_up(count, c->block_threads));
        TRY(launch(c, KERNEL_lay_out, type, blocks, &args, err));
    }
    return OK;
}

status upload_matrix(card *c, const matrix_layout *layout, const linear_system *system,
                     operator_role role, void *staging, int threads, error *err)
{
    const csr_matrix *a = &system->operators[role].csr;
    const card_matrix *m = &layout->on_card;
    TRY(upload(c, (void *)m->indptr, a->indptr, (system->n + 1) * index_bytes(a), threads, err));
    if (m->long_rows > 0) {
        TRY(upload(c, (void *)m->segments, layout->segments,
                   layout->segment_count * sizeof(row_segment), threads, err));
        TRY(upload(c, (void *)m->first_segment, layout->first_segment,
                   (m->long_rows + 1) * sizeof(int32_t), threads, err));
    }
    return upload_entries(c, m, a, system->type, staging, threads, err);
}

void balance_slices(const matrix_layout *layout, const linear_system *system, int blocks,
                    int32_t *first_slice)
{
    const csr_matrix *a = &system->operators[MATRIX].csr;
    /* On average, the sweeps of a step read `restart` entries of the basis for each row.
     * Long rows do not count: the whole grid shares them. */
    const int64_t row_cost = system->restart;
    int64_t total = a->entries + row_cost * system->n;
    for (int32_t s = 0; s < layout->segment_count; s++)
        total -= layout->segments[s].entries;

    const int32_t slices = (int32_t)divide_up(system->n, WARP);
    int32_t slice = 0, segment = 0;
    int64_t long_entries = 0;
    for (int block = 0; block < blocks; block++) {
        for (; slice < slices; slice++) {
            const int32_t row = slice * WARP;
            for (; segment < layout->segment_count && layout->segments[segment].row < row;
                 segment++)
                long_entries += layout->segments[segment].entries;
            if (csr_row_start(a, row) - long_entries + row_cost * row >= total / blocks * block)
                break;
        }
        first_slice[block] = slice;
    }
    first_slice[blocks] = slices;
}
