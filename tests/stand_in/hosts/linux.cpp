#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include "host.h"

void *stand_in::try_map_pages(size_t bytes)
{
    void *pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return pages == MAP_FAILED ? nullptr : pages;
}

void stand_in::unmap_pages(void *pages, size_t bytes)
{
    munmap(pages, bytes);
}

int stand_in::process_id()
{
    return getpid();
}

void *stand_in_symbol(const char *library, const char *name)
{
    void *opened = dlopen(library, RTLD_NOW);
    return opened ? dlsym(opened, name) : nullptr;
}
