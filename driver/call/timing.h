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

#endif
