#include "cuda/memory.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "cuda/ring.h"

enum {
    CACHED_SHARE = 32
};

typedef struct orphan {
    card_block block;
    struct orphan *next;
} orphan;

static orphan *_Atomic orphans[MAX_CARDS];

void free_later(const card *c, card_block *block)
{
    orphan *added = block->address ? malloc(sizeof *added) : NULL;
    if (added) {
        *added = (orphan){*block, orphans[c->ordinal]};
        while (!atomic_compare_exchange_weak(&orphans[c->ordinal], &added->next, added))
            ;
    }
    *block = (card_block){0};
}

status free_block(const card *c, card_block *block, error *err)
{
    if (!block->address)
        return OK;
    const CUresult drained = driver.StreamSynchronize(c->stream);
    const status freed = CU(MemFree, block->address);
    if (freed != OK) {
        free_later(c, block);
        return freed;
    }
    *block = (card_block){0};
    return driver_check(drained, "cuStreamSynchronize", err);
}

static status free_orphans(const card *c, error *err)
{
    if (!orphans[c->ordinal])
        return OK;
    TRY(driver_check(driver.CtxSynchronize(), "cuCtxSynchronize", err));
    status result = OK;
    for (orphan *each = atomic_exchange(&orphans[c->ordinal], NULL), *next; each; each = next) {
        if (free_block(c, &each->block, err) != OK)
            result = err->code;
        next = each->next;
        free(each);
    }
    return result;
}

static status empty_cache(card *c, error *err)
{
    TRY(free_block(c, &c->cached, err));
    return free_block(c, &c->spare_result, err);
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

status new_block(card *c, size_t bytes, card_block *block, error *err)
{
    TRY(free_orphans(c, err));
    CUdeviceptr address = 0;
    const status result =
        bytes > c->record.memory_bytes ? NO_CARD_MEMORY : CU(MemAlloc, &address, bytes);
    if (result == NO_CARD_MEMORY && (c->cached.address || c->spare_result.address)) {
        TRY(empty_cache(c, err));
        return new_block(c, bytes, block, err);
    }
    if (result == NO_CARD_MEMORY) {
        size_t available, total;
        TRY(CU(MemGetInfo, &available, &total));
        return FAIL(NO_CARD_MEMORY,
                    "cgpu needs %zu bytes on cuda:%d, which has %zu free of %zu "
                    "(a solve with a smaller restart needs less)",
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

status give_back_result_block(card *c, card_block *block, error *err)
{
    /* The other library may still have work on it queued, on any stream. */
    TRY(driver_check(driver.CtxSynchronize(), "cuCtxSynchronize", err));
    if (block->bytes <= c->record.memory_bytes / CACHED_SHARE) {
        const card_block older = c->spare_result;
        c->spare_result = *block;
        *block = older;
    }
    return free_block(c, block, err);
}

status release_memory(card *c, error *err)
{
    TRY(free_orphans(c, err));
    TRY(empty_cache(c, err));
    return close_ring(c, err);
}
