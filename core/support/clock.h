/* Time. */
#ifndef TENON_CORE_SUPPORT_CLOCK_H
#define TENON_CORE_SUPPORT_CLOCK_H

#include <time.h>

/* Seconds on a clock that never goes back, and that all processes on the machine share. */
static inline double clock_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

#endif
