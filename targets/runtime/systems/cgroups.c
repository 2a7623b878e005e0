/* How many processors Linux's control groups leave to the process. */
#include "targets/runtime/system.h"

#if TENON_HOSTED && defined(__linux__)

#include <limits.h>
#include <stdio.h>
#include <string.h>

enum { TENON_PATH_BYTES = 1024 /* Three such paths lie on the caller's stack. */ };

static FILE *tenon_open_in(const char *folder, const char *name) {
    char path[TENON_PATH_BYTES];
    return snprintf(path, sizeof path, "%s/%s", folder, name) < TENON_PATH_BYTES ? fopen(path, "re") : NULL;
}

static long tenon_scan_count(const char **text) {
    uint64_t number = tenon_scan_number(text, 10);
    return number < LONG_MAX / 2 ? (long)number : LONG_MAX / 2;
}

/* The number in that field of a file, or 0. */
static long tenon_read_number(const char *folder, const char *name, int field) {
    char line[64] = "";
    const char *next = line;
    FILE *file = tenon_open_in(folder, name);
    if (!file)
        return 0;
    long number = 0;
    for (bool is_read = fgets(line, sizeof line, file); is_read && field-- >= 0;)
        number = tenon_scan_count(&next);
    fclose(file);
    return number;
}

/* A control group's share of processors, to the nearest whole one; 0 if it has no limit. */
static long tenon_group_quota(const char *folder) {
    long quota = tenon_read_number(folder, "cpu.max", 0);
    long period = quota ? tenon_read_number(folder, "cpu.max", 1) : tenon_read_number(folder, "cpu.cfs_period_us", 0);
    quota = quota ? quota : tenon_read_number(folder, "cpu.cfs_quota_us", 0);
    if (quota <= 0 || period <= 0)
        return 0;
    return quota < period ? 1 : (quota + period / 2) / period;
}

static bool tenon_controls_cpu(const char *controllers) {
    for (const char *at = controllers; (at = strstr(at, "cpu")); at++)
        if ((at == controllers || at[-1] == ',') && (at[3] == ',' || !at[3]))
            return true;
    return false;
}

/* The line is NUMBER:CONTROLLERS:GROUP, with no controllers in version 2. A group's ancestors limit it too. */
static long tenon_limit_by_group(long count, const char *root, char *line) {
    char *controllers = strchr(line, ':'), *group = controllers ? strchr(++controllers, ':') : NULL;
    if (!group)
        return count;
    *group++ = 0;
    if (*controllers && !tenon_controls_cpu(controllers))
        return count;
    char folder[TENON_PATH_BYTES];
    size_t top = (size_t)snprintf(folder, sizeof folder, "%s/sys/fs/cgroup%s", root, *controllers ? "/cpu" : "");
    snprintf(folder + top, sizeof folder - top, "%.*s", (int)strcspn(group, "\n"), group);
    for (; strlen(folder) >= top; *strrchr(folder, '/') = 0) {
        long quota = tenon_group_quota(folder);
        count = quota && quota < count ? quota : count;
    }
    return count;
}

TENON_INTERNAL long tenon_limit_by_quota(long count, const char *root) {
    FILE *groups = tenon_open_in(root, "proc/self/cgroup");
    if (!groups)
        return count;
    for (char line[TENON_PATH_BYTES]; fgets(line, sizeof line, groups);)
        count = tenon_limit_by_group(count, root, line);
    fclose(groups);
    return count;
}

#endif
