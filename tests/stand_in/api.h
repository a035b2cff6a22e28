/* The driver's calls, with the types that the toolkit gives them. */
#pragma once

#include <cudaTypedefs.h>

#include <type_traits>

#include "driver_api.h" /* the table of csrc/cuda/driver.h, copied out by the build */

#define EXPORT extern "C" __attribute__((visibility("default")))

namespace stand_in::api
{
#define DECLARE(name, abi) std::remove_pointer_t<PFN_cu##name##_v##abi> name;
DRIVER_API(DECLARE)
#undef DECLARE
} // namespace stand_in::api
