/* What the stand-in needs of the operating system. The build takes one file from hosts/. */
#pragma once

#include <cstddef>

namespace stand_in
{
void *try_map_pages(size_t bytes);
void unmap_pages(void *pages, size_t bytes);
int process_id();
} // namespace stand_in

/* For the stand-in cuDSS. Null if the library, whose path is in UTF-8, lacks it. */
extern "C" __attribute__((visibility("default"))) void *stand_in_symbol(const char *library,
                                                                        const char *name);
