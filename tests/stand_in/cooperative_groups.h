/* Takes the place of the toolkit's header of this name. */
#pragma once

#include "fibers.h"

namespace cooperative_groups
{
struct grid_group {
    void sync() const
    {
        stand_in::wait_at(stand_in::grid_barrier);
    }
};

inline grid_group this_grid()
{
    return {};
}
} // namespace cooperative_groups
