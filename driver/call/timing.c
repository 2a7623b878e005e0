#include "driver/call/timing.h"

#include "core/support/clock.h"
#include "driver/call/emulation.h"

enum { MOST_CALLS = 1000000 };

static int ascending(const void *first, const void *second) {
    double a = *(const double *)first, b = *(const double *)second;
    return (a > b) - (a < b);
}

void times_sort(Times *times) {
    if (times->count)
        qsort(times->items, times->count, sizeof(double), ascending);
}

double times_median(const Times *sorted) {
    return sorted->items[sorted->count / 2];
}

static Times call_here(Call *call, double seconds, size_t fewest, TenonTiming *timings) {
    Times times = {0};
    double now = clock_seconds(), end = now + seconds;
    while (times.count < fewest || (now < end && times.count < MOST_CALLS)) {
        double start = now;
        call_invoke(call, timings);
        call_release(call);
        now = clock_seconds();
        LIST_PUSH(call->command->arena, &times, now - start);
    }
    return times;
}

Times timing_measure(Call *call, double seconds, size_t fewest, TenonTiming *timings) {
    Times times =
        call->emulation ? emulation_call(call, fewest, MOST_CALLS, seconds) : call_here(call, seconds, fewest, timings);
    times_sort(&times);
    return times;
}

const char *time_text(Arena *arena, double seconds) {
    return seconds < 1e-3 ? text_format(arena, "%.2f us", seconds * 1e6) : text_format(arena, "%.3f ms", seconds * 1e3);
}
