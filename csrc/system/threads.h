/* How many threads to compute on, and how to keep them safe across fork. */
#ifndef CGPU_SYSTEM_THREADS_H
#define CGPU_SYSTEM_THREADS_H

#include <stdint.h>

/* The team for sweeps over `work` numbers: within OMP_NUM_THREADS and the CPU quota. */
int threads_for(int64_t work);

/* The processors that this process may keep busy. */
int usable_cores(void);

/* The whole cores that the cgroups listed in `membership` allow, or INT_MAX. */
int cores_in_quota(const char *membership, const char *cgroup_root);

/* Call once, before any parallel region. */
void prepare_threads_for_fork(void);

#endif
