/* Host memory, and the planning of one allocation that holds many arrays. */
#ifndef CGPU_SYSTEM_MEMORY_H
#define CGPU_SYSTEM_MEMORY_H

#include <stddef.h>
#include <stdint.h>

#include "system/error.h"

/* The same code carves an arena twice: with no base to learn its size, then for the addresses. */
typedef struct {
    uintptr_t base;
    size_t bytes; /* SIZE_MAX once the total has overflowed */
} arena;

void *carve(arena *plan, size_t count, size_t bytes_each);

/* Aligned for any vector instruction, and not zeroed. Release it with free(). */
status allocate(void **memory, size_t bytes, const char *purpose, error *err);

/* Zero where the system does not tell. */
int64_t resident_bytes(void);

#endif
