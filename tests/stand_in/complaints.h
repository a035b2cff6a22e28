/* Misuse of the driver is explained on stderr, where a test sees it even if the caller copes. */
#pragma once

#include <cuda.h>

#include <cstdio>
#include <cstdlib>

namespace stand_in
{
template <class... Values> CUresult refuse(CUresult code, const char *format, Values... values)
{
    char text[256];
    std::snprintf(text, sizeof text, format, values..., 0); /* never a format alone */
    std::fprintf(stderr, "stand-in driver: %s\n", text);
    return code;
}

/* For what a real card would answer with a hang or with damaged data. */
template <class... Values> [[noreturn]] void die(const char *format, Values... values)
{
    refuse(CUDA_ERROR_UNKNOWN, format, values...);
    std::abort();
}
} // namespace stand_in
