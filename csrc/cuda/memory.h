/* A card's memory, and the way there and back. Call these on the card (see ON_CARD). */
#ifndef CGPU_CUDA_MEMORY_H
#define CGPU_CUDA_MEMORY_H

#include "cuda/card.h"

/* The card keeps one block that was given back, of at most 1/32 of its memory, for the next. */
status take_block(card *c, size_t bytes, card_block *block, error *err);
status give_back_block(card *c, card_block *block, error *err);

/* Likewise for an x that goes to another library: allocating one can cost more than a solve. */
status take_result_block(card *c, size_t bytes, card_block *block, error *err);
status give_back_result_block(card *c, card_block block, error *err);
/* These two pass the cache by. */
status new_block(const card *c, size_t bytes, card_block *block, error *err);
status free_block(const card *c, card_block *block, error *err);

status open_ring(card *c, error *err);

/* The next slot of the ring, once the card has finished with it. */
status take_slot(card *c, char **slot, error *err);
/* That slot, as kernels address it. */
void *slot_on_card(const card *c);
/* Keeps that slot from being taken until what is queued now has run. */
status mark_slot_in_use(const card *c, error *err);
/* Queues a copy of that slot's first `bytes`. */
status send_slot(card *c, void *to, size_t bytes, error *err);
/* Takes the next slot and fills it from the card. */
status fetch_slot(card *c, char **slot, const void *from, size_t bytes, error *err);

/* `from` is free again on return, although the copy may still be queued. */
status upload(card *c, void *to, const void *from, size_t bytes, int threads, error *err);
status download(card *c, void *to, const void *from, size_t bytes, int threads, error *err);
status zero_on_card(const card *c, void *memory, size_t bytes, error *err);

/* Frees the cached blocks and the ring. They come back when they are needed. */
status release_memory(card *c, error *err);

#endif
