/* How many threads a library uses by default. */
#include "targets/runtime/runtime.h"

#if TENON_HOSTED

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { TENON_PATH_BYTES = 2048 };

static bool tenon_read_file(const char *folder, const char *name, char *text, size_t room) {
    char path[2 * TENON_PATH_BYTES];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = file >= 0 ? read(file, text, room - 1) : 0;
    if (file >= 0)
        close(file);
    text[size > 0 ? size : 0] = 0;
    return size > 0;
}

/* A control group's share of processors, to the nearest whole one; 0 if it has no limit. */
static long tenon_group_quota(const char *folder) {
    char text[64], *period = text;
    if (!tenon_read_file(folder, "cpu.max", text, sizeof text) &&
        !tenon_read_file(folder, "cpu.cfs_quota_us", text, sizeof text))
        return 0;
    long quota = strtol(text, &period, 10);
    if (*period != ' ' && tenon_read_file(folder, "cpu.cfs_period_us", text, sizeof text))
        period = text;
    long length = strtol(period, NULL, 10);
    return quota <= 0 || length <= 0 ? 0 : quota < length ? 1 : (quota + length / 2) / length;
}

/* The group that follows `marker` in the process's list is limited by each of its ancestors too. */
static long tenon_limit_by_groups(long count, const char *groups, const char *marker, const char *root) {
    const char *group = strstr(groups, marker);
    char folder[TENON_PATH_BYTES + 64];
    if (!group)
        return count;
    group += strlen(marker);
    snprintf(folder, sizeof folder, "%s%.*s", root, (int)strcspn(group, "\n"), group);
    for (; strlen(folder) >= strlen(root); *strrchr(folder, '/') = 0) {
        long quota = tenon_group_quota(folder);
        count = quota && quota < count ? quota : count;
    }
    return count;
}

TENON_INTERNAL int tenon_default_threads(void) {
    const char *setting = getenv("TENON_NUM_THREADS");
    long count = setting ? strtol(setting, NULL, 10) : 0;
    if (count > 0)
        return count < INT32_MAX ? (int)count : INT32_MAX;
    count = sysconf(_SC_NPROCESSORS_ONLN);
#ifdef __linux__
    cpu_set_t allowed;
    if (!sched_getaffinity(0, sizeof allowed, &allowed))
        count = CPU_COUNT(&allowed);
#endif
    char groups[TENON_PATH_BYTES];
    tenon_read_file("/proc/self", "cgroup", groups, sizeof groups);
    count = tenon_limit_by_groups(count, groups, "0::", "/sys/fs/cgroup");
    count = tenon_limit_by_groups(count, groups, "cpu,cpuacct:", "/sys/fs/cgroup/cpu");
    count = tenon_limit_by_groups(count, groups, ":cpu:", "/sys/fs/cgroup/cpu");
    return count > 0 ? (int)count : 1;
}

#endif
