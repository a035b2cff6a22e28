#include "system/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    ALIGNMENT = 256, /* what cuSPARSE and cuBLAS expect of an allocation */
    HUGE_PAGE_BYTES = 2 << 20,
};

void *carve(arena *plan, size_t count, size_t bytes_each)
{
    const uintptr_t address = plan->base + plan->bytes;
    size_t bytes;
    if (__builtin_mul_overflow(count, bytes_each, &bytes) ||
        __builtin_add_overflow(bytes, plan->bytes, &bytes) || bytes > SIZE_MAX - ALIGNMENT)
        plan->bytes = SIZE_MAX;
    else
        plan->bytes = (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    return (void *)address;
}

status allocate(void **memory, size_t bytes, const char *purpose, error *err)
{
    /* In small pages, first touching a basis takes as long as a cycle on it. */
    const bool is_large = bytes >= 4 * HUGE_PAGE_BYTES;
    if (posix_memalign(memory, is_large ? HUGE_PAGE_BYTES : ALIGNMENT, bytes) != 0) {
        *memory = NULL;
        return FAIL(NO_HOST_MEMORY, "cannot allocate %zu bytes of host memory for %s", bytes,
                    purpose);
    }
    if (is_large)
        (void)madvise(*memory, bytes, MADV_HUGEPAGE); /* only a hint */
    return OK;
}

int64_t resident_bytes(void)
{
    FILE *file = fopen("/proc/self/statm", "re");
    if (!file)
        return 0;
    long pages;
    if (fscanf(file, "%*s %ld", &pages) != 1)
        pages = 0;
    fclose(file);
    return (int64_t)pages * sysconf(_SC_PAGESIZE);
}
