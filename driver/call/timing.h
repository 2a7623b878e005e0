/* Timing calls, for `tenon bench`. */
#ifndef TENON_DRIVER_CALL_TIMING_H
#define TENON_DRIVER_CALL_TIMING_H

#include "driver/call/call.h"

#define INSTANT 1e-12 /* Seconds, in place of none, to divide by. */

/* Calls for that long, and at least `fewest` times. Returns the time of each call, sorted. `timings` may be NULL. */
Times timing_measure(Call *call, double seconds, size_t fewest, TenonTiming *timings);
void times_sort(Times *times);
double times_median(const Times *sorted);
const char *time_text(Arena *arena, double seconds);

/* The steps of a function, summed over some calls. (profile.c) */
typedef struct {
    Call *call;
    TenonTiming *timings;
    size_t calls;
} Profile;

Profile profile_start(Call *call);
void profile_measure(Profile *profile, double seconds, size_t fewest);

/* A row for each kernel, the slowest first; or for two profiles side by side, the greatest change first. */
void profile_print(const Profile *profile);
void profile_print_pair(const Profile *first, const Profile *second);

#endif
