/* How many threads to compute on. */
#ifndef CGPU_SYSTEM_THREADS_H
#define CGPU_SYSTEM_THREADS_H

#include <stdint.h>

/* Within OMP_NUM_THREADS and the CPU quota. */
int allowed_threads(void);

/* As many of those as pay in sweeps over `work` numbers. */
int threads_for(int64_t work);

/* The processors that this process may keep busy. */
int usable_cores(void);

/* The whole cores that the cgroups listed in `membership` allow, or INT_MAX. */
int cores_in_quota(const char *membership, const char *cgroup_root);

#endif
