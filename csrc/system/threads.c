#include "system/threads.h"

#include <limits.h>
#include <math.h>
#include <omp.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

/* With less, a thread takes as long to join a loop as it saves. */
enum {
    WORK_PER_THREAD = 30000
};

/* Returns how many of the two it found. Reads "max" as none. */
static int read_numbers(const char *folder, const char *name, double *first, double *second)
{
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    const int found = fscanf(file, "%lf %lf", first, second);
    fclose(file);
    return found;
}

static double quota_of(const char *folder, bool unified)
{
    double quota = 0, period = 0, unused;
    if (unified)
        read_numbers(folder, "cpu.max", &quota, &period);
    else if (read_numbers(folder, "cpu.cfs_quota_us", &quota, &unused) > 0)
        read_numbers(folder, "cpu.cfs_period_us", &period, &unused);
    return quota > 0 && period > 0 ? quota / period : INT_MAX;
}

/* Any ancestor may set the limit, and in a container only the top of the path may exist. */
static double tightest_quota(const char *root, const char *group, bool unified)
{
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s%s%s", root, unified ? "" : "/cpu", group);
    const size_t top = strlen(root) + (unified ? 0 : strlen("/cpu"));
    double cores = quota_of(folder, unified);
    for (char *slash; (slash = strrchr(folder, '/')) && (size_t)(slash - folder) >= top;) {
        *slash = '\0';
        cores = fmin(cores, quota_of(folder, unified));
    }
    return cores;
}

static bool lists_cpu(char *controllers)
{
    for (const char *name; (name = strsep(&controllers, ","));)
        if (strcmp(name, "cpu") == 0)
            return true;
    return false;
}

int cores_in_quota(const char *membership, const char *cgroup_root)
{
    double cores = INT_MAX;
    FILE *file = fopen(membership, "re");
    if (!file)
        return INT_MAX;
    /* Each line is id:controllers:path; cgroup v2 lists no controllers. */
    for (char line[PATH_MAX / 2]; fgets(line, sizeof line, file);) {
        char *rest = line;
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":");
        const char *group = strsep(&rest, "\n");
        if (group && (!*controllers || lists_cpu(controllers)))
            cores = fmin(cores, tightest_quota(cgroup_root, group, !*controllers));
    }
    fclose(file);
    return (int)fmax(cores, 1); /* rounded down: one throttled thread stalls the whole team */
}

static int quota_cores;

static void read_quota(void)
{
    quota_cores = cores_in_quota("/proc/self/cgroup", "/sys/fs/cgroup");
}

static int within_quota(int threads)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_quota);
    return threads < quota_cores ? threads : quota_cores;
}

int usable_cores(void)
{
    return within_quota(omp_get_num_procs());
}

int allowed_threads(void)
{
    return within_quota(omp_get_max_threads());
}

int threads_for(int64_t work)
{
    const int64_t wanted = work / WORK_PER_THREAD;
    if (wanted < 2)
        return 1;
    const int allowed = allowed_threads();
    return wanted < allowed ? (int)wanted : allowed;
}
