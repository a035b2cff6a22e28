#include "backends/cuda/layout.h"

#include "backends/cuda/ring.h"
#include "kernels/setup/launch.h"
#include "system/team.h"
#include "system/vectorise.h"

enum {
    LONGEST_SHORT_ROW = 512,
    LONGEST_PLAIN_ROW = 2048,
    LONG_ROW_COST = 256, /* in entries: a whole warp waits for the sums of its segments */
    MOST_PIECES = 256,   /* in which threads look for long rows */
    FEWEST_SLICES_IN_A_PIECE = 256,
    STRIDE_RATIO = 8, /* a search over slices takes ever shorter strides */
    LONGEST_STRIDE = STRIDE_RATIO * STRIDE_RATIO,
    MOST_NARROWED = 1 << 30, /* values in a launch, which numbers them in 32 bits */
    VALUE_ALIGNMENT = 16,    /* within a slot, where the values follow the columns */
};

static int64_t row_length(const csr_matrix *a, int64_t row)
{
    return csr_row_start(a, row + 1) - csr_row_start(a, row);
}

static int64_t slices_of(const csr_matrix *a)
{
    return divide_up(a->rows, WARP);
}

#define DEFINE_HAS_LONGER_ROW(name, INDEX)                                                         \
    INLINED bool name(const INDEX *starts, INDEX length)                                           \
    {                                                                                              \
        INDEX longer = 0;                                                                          \
        for (int row = 0; row < WARP; row++)                                                       \
            longer += starts[row + 1] - starts[row] > length;                                      \
        return longer > 0;                                                                         \
    }
DEFINE_HAS_LONGER_ROW(has_longer_row_32, int32_t)
DEFINE_HAS_LONGER_ROW(has_longer_row_64, int64_t)

/* Few slices have one, and this passes over the others at the speed of memory. */
VECTORISED static bool may_have_long_row(const card_matrix *m, const csr_matrix *a,
                                         int32_t first_row)
{
    if (first_row + WARP > m->rows)
        return true;
    return a->wide_indices
               ? has_longer_row_64((const int64_t *)a->indptr + first_row, m->longest_short_row)
               : has_longer_row_32((const int32_t *)a->indptr + first_row, m->longest_short_row);
}

typedef struct {
    int32_t rows, segments, slices;
} long_row_count;

/* Counts the long rows of one slice and their segments, and lists them once there are lists. */
static void cut_long_rows(const matrix_layout *layout, const csr_matrix *a, int32_t first_row,
                          long_row_count *count)
{
    const card_matrix *m = &layout->on_card;
    const int32_t end_row = (int32_t)smaller(first_row + WARP, m->rows);
    int64_t long_entries = 0;
    for (int32_t row = first_row; row < end_row; row++)
        long_entries += row_length(a, row) > m->longest_short_row ? row_length(a, row) : 0;
    count->slices += long_entries > 0;
    int64_t position = csr_row_start(a, end_row) - long_entries;
    for (int32_t row = first_row; long_entries > 0 && row < end_row; row++) {
        const int64_t length = row_length(a, row);
        if (length <= m->longest_short_row)
            continue;
        if (layout->segments)
            layout->first_segment[count->rows] = count->segments;
        count->rows++;
        for (int64_t at = 0; at < length; at += SEGMENT_ENTRIES, count->segments++)
            if (layout->segments)
                layout->segments[count->segments] = (row_segment){
                    position + at, row, (int32_t)smaller(SEGMENT_ENTRIES, length - at)};
        position += length;
    }
}

typedef struct {
    const matrix_layout *layout;
    const csr_matrix *a;
    int pieces;
    long_row_count counts[MOST_PIECES]; /* each piece goes on from its own */
} long_row_search;

static void cut_piece(void *context, int piece)
{
    long_row_search *search = context;
    const matrix_layout *layout = search->layout;
    const int64_t slices = slices_of(search->a), end = slices * (piece + 1) / search->pieces;
    long_row_count count = search->counts[piece];
    for (int32_t slice = (int32_t)(slices * piece / search->pieces); slice < end; slice++) {
        if (may_have_long_row(&layout->on_card, search->a, slice * WARP))
            cut_long_rows(layout, search->a, slice * WARP, &count);
        if (layout->segments)
            layout->first_long_row[slice + 1] = count.rows;
    }
    search->counts[piece] = count;
}

/* Compares how many trips to memory a warp makes, one after another, in either layout. */
static bool suits_plain_rows(const csr_matrix *a, int warps)
{
    const int64_t mean = divide_up(a->entries, a->rows);
    const int64_t by_lanes =
        divide_up(a->rows, (int64_t)warps * WARP) * divide_up(mean, MOST_ENTRIES_IN_FLIGHT);
    const int64_t by_warps =
        divide_up(a->rows, warps) * (1 + divide_up(mean, MOST_ENTRIES_IN_FLIGHT * WARP));
    return a->longest_row <= LONGEST_PLAIN_ROW && by_warps < by_lanes;
}

/* A row that is short of a batch keeps too little in flight to hide the way to memory. */
static uint8_t prefetch_stride(const csr_matrix *a, const card *c)
{
    const bool exceeds_cache = a->entries * (int64_t)sizeof(float) > c->cache_bytes;
    const int64_t mean = divide_up(a->entries, a->rows);
    return exceeds_cache && mean <= MOST_ENTRIES_IN_FLIGHT ? (uint8_t)mean : 0;
}

/* The three lists of long rows are one allocation, on the host and on the card alike. */
static void carve_lists(matrix_layout *layout, const csr_matrix *a, arena *plan)
{
    layout->segments = carve(plan, layout->segment_count, sizeof(row_segment));
    layout->first_segment = carve(plan, (size_t)layout->on_card.long_rows + 1, sizeof(int32_t));
    layout->first_long_row = carve(plan, slices_of(a) + 1, sizeof(int32_t));
}

/* Leaves each piece with the count of those before it. */
static status count_long_rows(long_row_search *search, int threads, long_row_count *total)
{
    memset(search->counts, 0, sizeof search->counts);
    TRY(try_each_piece(threads, search->pieces, cut_piece, search));
    *total = (long_row_count){0};
    for (int piece = 0; piece < search->pieces; piece++) {
        const long_row_count own = search->counts[piece];
        search->counts[piece] = *total;
        total->rows += own.rows;
        total->segments += own.segments;
        total->slices += own.slices;
    }
    return OK;
}

/* Long rows that fill their slices, as a flow's pressures do, keep no lane idle. So they count as
 * short, up to one of the grid's `lanes`' share of all entries. */
static status list_long_rows(matrix_layout *layout, const csr_matrix *a, int lanes, int threads,
                             error *err)
{
    const int64_t pieces = divide_up(slices_of(a), FEWEST_SLICES_IN_A_PIECE);
    long_row_search search = {layout, a, .pieces = (int)smaller(pieces, MOST_PIECES)};
    long_row_count total;
    TRY(count_long_rows(&search, threads, &total));
    const int32_t share = (int32_t)smaller(LONGEST_SHORT_ROW, a->entries / lanes);
    if (total.rows / (WARP / 2) >= total.slices && share > layout->on_card.longest_short_row) {
        layout->on_card.longest_short_row = share;
        if (a->longest_row <= share)
            return OK;
        TRY(count_long_rows(&search, threads, &total));
    }
    /* Rows that come singly spread over the blocks by themselves. */
    layout->long_row_cost = total.rows > 2 * total.slices ? LONG_ROW_COST : 0;
    layout->on_card.long_rows = total.rows;
    layout->segment_count = total.segments;
    arena plan = {0};
    matrix_layout sized = *layout;
    carve_lists(&sized, a, &plan);
    void *memory;
    TRY(allocate(&memory, plan.bytes, "the list of long rows", err));
    carve_lists(layout, a, &(arena){.base = (uintptr_t)memory});
    layout->list_bytes = plan.bytes;
    layout->first_long_row[0] = 0;
    layout->first_segment[total.rows] = total.segments;
    return try_each_piece(threads, search.pieces, cut_piece, &search);
}

status plan_layout(matrix_layout *layout, const csr_matrix *a, const card *c, int blocks,
                   int threads, error *err)
{
    card_matrix *m = &layout->on_card;
    *m = (card_matrix){
        .scaling = a->scaling,
        .rows = (int32_t)a->rows,
        /* A longer row would keep the other lanes of its warp idle for too long. */
        .longest_short_row = (int32_t)smaller(LONGEST_SHORT_ROW, WARP + 2 * a->entries / a->rows),
        .prefetch_stride = prefetch_stride(a, c),
        .single_entries = a->longest_row == 1 && a->entries == a->rows,
        .wide_indices = a->wide_indices,
        .short_offsets = a->bandwidth <= INT16_MAX,
    };
    layout->most_blocks = c->max_blocks;
    if (suits_plain_rows(a, blocks * c->block_threads / WARP))
        m->longest_short_row = -1;
    else if (!a->indptr) /* the host cannot list its long rows */
        m->longest_short_row = a->longest_row > LONGEST_SHORT_ROW ? -1 : LONGEST_SHORT_ROW;
    if (m->longest_short_row < 0 || a->longest_row <= m->longest_short_row)
        return OK;
    return list_long_rows(layout, a, blocks * c->block_threads, threads, err);
}

static size_t offset_bytes(const card_matrix *m)
{
    return m->short_offsets ? sizeof(int16_t) : sizeof(int32_t);
}

void carve_layout(matrix_layout *layout, const csr_matrix *a, scalar_type type, bool mixed,
                  arena *plan)
{
    card_matrix *m = &layout->on_card;
    m->indptr = carve(plan, a->rows + 1, csr_index_bytes(a));
    m->slice_starts = carve(plan, slices_of(a), sizeof(int64_t));
    m->short_lengths = carve(plan, slices_of(a) * WARP, sizeof(uint16_t));
    const int64_t entries = a->entries + SLACK_ENTRIES;
    m->offsets = carve(plan, entries, offset_bytes(m));
    m->values = carve(plan, entries, scalar_bytes(type));
    if (mixed)
        m->narrow_values = carve(plan, entries, scalar_bytes(narrowed(type)));
    if (a->unchecked)
        layout->findings = carve(plan, layout->most_blocks, sizeof(entry_findings));
    if (m->long_rows == 0)
        return;
    matrix_layout there = *layout;
    carve_lists(&there, a, plan);
    m->segments = there.segments;
    m->first_segment = there.first_segment;
    m->first_long_row = there.first_long_row;
    m->segment_sums = carve(plan, layout->segment_count, SEGMENT_SUM_BYTES);
}

static status lay_out(card *c, scalar_type type, lay_out_args args, error *err)
{
    return launch(c, KERNEL_lay_out, type, blocks_for(c, args.count), &args, err);
}

/* `all` has the whole arrays, and without `columns` it sends values only. */
static status upload_entries(card *c, const csr_matrix *a, scalar_type type, lay_out_args all,
                             int threads, error *err)
{
    const char *indices = all.columns;
    const caller_array values = all.values;
    if (values.on_card)
        return lay_out(c, type, all, err);
    const size_t index = indices ? csr_index_bytes(a) : 0, value = scalar_bytes(type);
    const int64_t per_slot = (int64_t)((RING_SLOT_BYTES - VALUE_ALIGNMENT) / (index + value));
    const bool keeps_copy = !a->values.on_card && a->values.data && a->values.data != values.data;
    for (int64_t first = 0; first < a->entries; first += per_slot) {
        const int64_t count = smaller(per_slot, a->entries - first);
        const size_t values_at = round_up(count * (int64_t)index, VALUE_ALIGNMENT);
        const char *run = (const char *)values.data + first * value;
        if (first > 0)
            TRY(pause_transfer(c));
        char *slot;
        TRY(take_slot(c, &slot, err));
        const memory_copy copies[] = {
            {slot + values_at, run, count * value},
            {slot, indices ? indices + first * index : NULL, count * index}};
        copy_all_in_parallel(copies, 2, threads);
        char *on_card = slot_on_card(c);
        lay_out_args args = all;
        args.columns = indices ? on_card : NULL;
        args.values = (caller_array){on_card + values_at, true, (int)type, 1};
        args.first = first;
        args.count = count;
        args.column_before = indices && first > 0 ? csr_column(a, first - 1) : 0;
        TRY(lay_out(c, type, args, err));
        TRY(mark_slot_in_use(c, err));
        if (keeps_copy) /* now, while the run is in cache and the card is busy */
            copy_in_parallel((char *)a->values.data + first * value, run, count * value, threads);
    }
    return OK;
}

static status clear_slack(const card *c, const csr_matrix *a, void *array, size_t bytes, error *err)
{
    return zero_on_card(c, (char *)array + a->entries * bytes, SLACK_ENTRIES * bytes, err);
}

static status pack(card *c, const card_matrix *m, const csr_matrix *a, scalar_type type, error *err)
{
    const int threads = (int)smaller(c->block_threads, 4 * WARP);
    const int64_t lanes = m->longest_short_row < 0 ? a->rows * WARP : a->rows;
    pack_args args = {
        a->indptr_on_card, a->indices, a->values.data, a->values.element == COMPLEX128, *m, type};
    const int blocks = (int)smaller(divide_up(lanes, threads), (int64_t)c->max_blocks * WARP);
    return launch_setup_kernel(c, "pack_slices", (launch_shape){blocks, threads, 0}, &args, err);
}

static status fetch_findings(card *c, const matrix_layout *layout, entry_findings *found,
                             error *err)
{
    char *slot;
    TRY(fetch_slot(c, &slot, layout->findings, layout->most_blocks * sizeof *found, err));
    *found = (entry_findings){0};
    for (int block = 0; block < layout->most_blocks; block++) {
        const entry_findings own = ((const entry_findings *)slot)[block];
        found->largest = fmax(found->largest, own.largest);
        found->bandwidth = fmax(found->bandwidth, own.bandwidth);
        found->is_unsorted = found->is_unsorted || own.is_unsorted;
    }
    found->is_misfit = layout->on_card.short_offsets && found->bandwidth > INT16_MAX;
    return OK;
}

static status narrow_values(card *c, const card_matrix *m, int64_t entries, scalar_type type,
                            error *err)
{
    for (int64_t first = 0; first < entries; first += MOST_NARROWED) {
        convert_args args = {.in = (const char *)m->values + first * scalar_bytes(type),
                             .out = (char *)m->narrow_values + first * scalar_bytes(narrowed(type)),
                             .length = smaller(MOST_NARROWED, entries - first),
                             .factor = m->scaling,
                             .narrow_out = true};
        TRY(launch(c, KERNEL_convert, narrowed(type), blocks_for(c, args.length), &args, err));
    }
    return OK;
}

/* The values in single precision come last, since their scaling is not known before. */
static status upload_and_check(card *c, matrix_layout *layout, const csr_matrix *a,
                               scalar_type type, lay_out_args all, int threads, error *err)
{
    card_matrix *m = &layout->on_card;
    all.matrix.narrow_values = NULL;
    all.found = layout->findings;
    all.column_count = a->columns;
    TRY(zero_on_card(c, all.found, layout->most_blocks * sizeof *all.found, err));
    TRY(upload_entries(c, a, type, all, threads, err));
    TRY(fetch_findings(c, layout, a->unchecked, err));
    if (!isfinite(a->unchecked->largest))
        return OK;
    m->scaling = scaling_for(a->unchecked->largest, type);
    return m->narrow_values ? narrow_values(c, m, a->entries, type, err) : OK;
}

status upload_matrix(card *c, matrix_layout *layout, const csr_matrix *a, scalar_type type,
                     int threads, error *err)
{
    const card_matrix *m = &layout->on_card;
    if (!a->indptr)
        return pack(c, m, a, type, err);
    TRY(upload(c, (void *)m->indptr, a->indptr, (a->rows + 1) * csr_index_bytes(a), threads, err));
    TRY(upload(c, (void *)m->segments, layout->segments, layout->list_bytes, threads, err));
    TRY(clear_slack(c, a, m->offsets, offset_bytes(m), err));
    TRY(clear_slack(c, a, m->values, scalar_bytes(type), err));
    if (m->narrow_values)
        TRY(clear_slack(c, a, m->narrow_values, scalar_bytes(narrowed(type)), err));
    TRY(launch(c, KERNEL_index_rows, type, blocks_for(c, a->rows), &(index_rows_args){*m}, err));
    const lay_out_args all = {*m, a->indices, a->values, .count = a->entries};
    return a->unchecked ? upload_and_check(c, layout, a, type, all, threads, err)
                        : upload_entries(c, a, type, all, threads, err);
}

status upload_values(card *c, matrix_layout *layout, const csr_matrix *a, scalar_type type,
                     caller_array values, int threads, error *err)
{
    layout->on_card.scaling = a->scaling;
    const lay_out_args all = {layout->on_card, .values = values, .count = a->entries};
    return upload_entries(c, a, type, all, threads, err);
}

/* A slice, and the segments that lie before it. */
typedef struct {
    int32_t slice, segments;
    int64_t long_entries;
} slice_cursor;

static slice_cursor advanced(const matrix_layout *layout, slice_cursor at, int32_t slices)
{
    at.slice += slices;
    for (;
         at.segments < layout->segment_count && layout->segments[at.segments].row / WARP < at.slice;
         at.segments++)
        at.long_entries += layout->segments[at.segments].entries;
    return at;
}

static int64_t cost_of_long_rows(const matrix_layout *layout, int64_t slices)
{
    return layout->long_row_cost ? layout->long_row_cost * layout->first_long_row[slices] : 0;
}

void balance_slices(const matrix_layout *layout, const csr_matrix *a, int64_t row_cost, int blocks,
                    int32_t *first_slice)
{
    /* The entries of long rows do not count: the whole grid shares them. */
    int64_t total = a->entries + row_cost * a->rows + cost_of_long_rows(layout, slices_of(a));
    for (int32_t s = 0; s < layout->segment_count; s++)
        total -= layout->segments[s].entries;

    const int32_t slices = (int32_t)slices_of(a);
    slice_cursor last = {.slice = -1}; /* that falls short of a block's share */
    for (int block = 0; block < blocks; block++) {
        for (int32_t stride = LONGEST_STRIDE; stride > 0; stride /= STRIDE_RATIO)
            while (last.slice + stride < slices) {
                const slice_cursor next = advanced(layout, last, stride);
                const int64_t row = (int64_t)next.slice * WARP;
                const int64_t short_entries = csr_row_start(a, row) - next.long_entries;
                if (short_entries + row_cost * row + cost_of_long_rows(layout, next.slice) >=
                    total / blocks * block)
                    break;
                last = next;
            }
        first_slice[block] = last.slice + 1;
    }
    first_slice[blocks] = slices;
}
