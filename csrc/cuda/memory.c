#include "cuda/memory.h"

#include "system/team.h"

enum {
    CACHED_SHARE = 32
};

status free_block(const card *c, card_block *block, error *err)
{
    const CUdeviceptr address = block->address;
    *block = (card_block){0};
    if (!address)
        return OK;
    const CUresult drained = driver.StreamSynchronize(c->stream);
    TRY(CU(MemFree, address));
    return driver_check(drained, "cuStreamSynchronize", err);
}

status take_block(card *c, size_t bytes, card_block *block, error *err)
{
    if (c->cached.bytes < bytes) {
        TRY(free_block(c, &c->cached, err));
        return new_block(c, bytes, block, err);
    }
    *block = c->cached;
    c->cached = (card_block){0};
    return OK;
}

status new_block(const card *c, size_t bytes, card_block *block, error *err)
{
    CUdeviceptr address = 0;
    const status result =
        bytes > c->record.memory_bytes ? NO_CARD_MEMORY : CU(MemAlloc, &address, bytes);
    if (result == NO_CARD_MEMORY) {
        size_t available, total;
        TRY(CU(MemGetInfo, &available, &total));
        return FAIL(NO_CARD_MEMORY,
                    "the solve needs %zu bytes on cuda:%d, which has %zu free of %zu "
                    "(a smaller restart needs less)",
                    bytes, c->ordinal, available, total);
    }
    if (result == OK)
        *block = (card_block){address, bytes};
    return result;
}

status give_back_block(card *c, card_block *block, error *err)
{
    if (block->bytes > c->cached.bytes && block->bytes <= c->record.memory_bytes / CACHED_SHARE) {
        const card_block smaller_block = c->cached;
        c->cached = *block;
        *block = smaller_block;
    }
    return free_block(c, block, err);
}

status take_result_block(card *c, size_t bytes, card_block *block, error *err)
{
    if (c->spare_result.bytes != bytes)
        return new_block(c, bytes, block, err);
    *block = c->spare_result;
    c->spare_result = (card_block){0};
    return OK;
}

status give_back_result_block(card *c, card_block block, error *err)
{
    /* The other library may still have work on it queued, on any stream. */
    TRY(driver_check(driver.CtxSynchronize(), "cuCtxSynchronize", err));
    if (block.bytes <= c->record.memory_bytes / CACHED_SHARE) {
        const card_block older = c->spare_result;
        c->spare_result = block;
        block = older;
    }
    return free_block(c, &block, err);
}

status open_ring(card *c, error *err)
{
    pinned_ring *ring = &c->ring;
    for (int slot = 0; slot < RING_SLOTS; slot++)
        if (!ring->drained[slot])
            TRY(CU(EventCreate, &ring->drained[slot], CU_EVENT_DISABLE_TIMING));
    if (!ring->memory) {
        void *memory;
        const size_t bytes = (size_t)RING_SLOTS * RING_SLOT_BYTES;
        const status result = CU(MemHostAlloc, &memory, bytes, CU_MEMHOSTALLOC_DEVICEMAP);
        if (result == NO_CARD_MEMORY)
            return FAIL(NO_CARD_MEMORY, "cannot pin %zu bytes of host memory", bytes);
        TRY(result);
        ring->memory = memory;
    }
    return CU(MemHostGetDevicePointer, &ring->on_card, ring->memory, 0);
}

static char *current_slot(const card *c)
{
    return c->ring.memory + (size_t)c->ring.slot * RING_SLOT_BYTES;
}

status take_slot(card *c, char **slot, error *err)
{
    pinned_ring *ring = &c->ring;
    if (!ring->on_card)
        TRY(open_ring(c, err));
    ring->slot = (ring->slot + 1) % RING_SLOTS;
    *slot = current_slot(c);
    return CU(EventSynchronize, ring->drained[ring->slot]);
}

void *slot_on_card(const card *c)
{
    return (void *)(c->ring.on_card + (size_t)c->ring.slot * RING_SLOT_BYTES);
}

status mark_slot_in_use(const card *c, error *err)
{
    return CU(EventRecord, c->ring.drained[c->ring.slot], c->stream);
}

status send_slot(card *c, void *to, size_t bytes, error *err)
{
    TRY(CU(MemcpyHtoDAsync, (CUdeviceptr)to, current_slot(c), bytes, c->stream));
    return mark_slot_in_use(c, err);
}

status fetch_slot(card *c, char **slot, const void *from, size_t bytes, error *err)
{
    TRY(take_slot(c, slot, err));
    TRY(CU(MemcpyDtoHAsync, *slot, (CUdeviceptr)from, bytes, c->stream));
    return CU(StreamSynchronize, c->stream);
}

status upload(card *c, void *to, const void *from, size_t bytes, int threads, error *err)
{
    for (size_t at = 0; at < bytes; at += RING_SLOT_BYTES) {
        const size_t piece = smaller(RING_SLOT_BYTES, (int64_t)(bytes - at));
        char *slot;
        TRY(take_slot(c, &slot, err));
        copy_in_parallel(slot, (const char *)from + at, piece, threads);
        TRY(send_slot(c, (char *)to + at, piece, err));
    }
    return OK;
}

/* Fills the whole ring at once, so that the host empties one slot while the next arrives. */
status download(card *c, void *to, const void *from, size_t bytes, int threads, error *err)
{
    const size_t piece =
        smaller(RING_SLOT_BYTES, round_up((int64_t)bytes / RING_SLOTS + 1, 1 << 20));
    for (size_t first = 0; first < bytes; first += RING_SLOTS * piece) {
        const int queued =
            (int)smaller(RING_SLOTS, divide_up((int64_t)(bytes - first), (int64_t)piece));
        char *slot;
        for (size_t i = 0, at = first; i < (size_t)queued; i++, at += piece) {
            TRY(take_slot(c, &slot, err));
            TRY(CU(MemcpyDtoHAsync, slot, (CUdeviceptr)from + at,
                   smaller((int64_t)piece, (int64_t)(bytes - at)), c->stream));
            TRY(mark_slot_in_use(c, err));
        }
        c->ring.slot = (c->ring.slot + RING_SLOTS - queued) % RING_SLOTS;
        for (size_t i = 0, at = first; i < (size_t)queued; i++, at += piece) {
            TRY(take_slot(c, &slot, err));
            copy_in_parallel((char *)to + at, slot, smaller((int64_t)piece, (int64_t)(bytes - at)),
                             threads);
        }
    }
    return OK;
}

status zero_on_card(const card *c, void *memory, size_t bytes, error *err)
{
    return bytes > 0 ? CU(MemsetD8Async, (CUdeviceptr)memory, 0, bytes, c->stream) : OK;
}

status release_memory(card *c, error *err)
{
    TRY(free_block(c, &c->cached, err));
    TRY(free_block(c, &c->spare_result, err));
    if (!c->ring.memory)
        return OK;
    TRY(CU(StreamSynchronize, c->stream));
    TRY(CU(MemFreeHost, c->ring.memory));
    c->ring.memory = NULL;
    c->ring.on_card = 0;
    return OK;
}
