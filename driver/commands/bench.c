/* `tenon bench`. */
#include "core/support/clock.h"
#include "driver/call/call.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FEWEST_CALLS = 5, MOST_CALLS = 1000000 };

static const double INSTANT = 1e-12; /* Seconds, in place of none, to divide by. */

typedef LIST(double) Times;

static int ascending(const void *first, const void *second) {
    double a = *(const double *)first, b = *(const double *)second;
    return (a > b) - (a < b);
}

/* Calls for that long, and at least `fewest` times. Returns the time of each call, sorted. */
static Times measure(Call *call, double seconds, size_t fewest, TenonTiming *timings) {
    Times times = {0};
    double now = clock_seconds(), end = now + seconds;
    while (times.count < fewest || (now < end && times.count < MOST_CALLS)) {
        double start = now;
        call_invoke(call, timings);
        call_release(call);
        now = clock_seconds();
        LIST_PUSH(call->command->arena, &times, now - start);
    }
    qsort(times.items, times.count, sizeof(double), ascending);
    return times;
}

static const char *time_text(Arena *arena, double seconds) {
    return seconds < 1e-3 ? text_format(arena, "%.2f us", seconds * 1e6) : text_format(arena, "%.3f ms", seconds * 1e3);
}

/* A unit's symbol ends with its key. */
static const char *unit_digits(const TenonTiming *timing) {
    return timing->symbol ? strrchr(timing->symbol, '_') + 1 : "";
}

static void print_row(Arena *arena, const TenonTiming *timing, size_t calls, double total) {
    double seconds = timing->seconds > 0 ? timing->seconds : INSTANT;
    printf("%12s %5.1f%% %6g %8.1f %7.1f  %-8.8s  %s  %s%s\n", time_text(arena, timing->seconds / (double)calls),
           100 * timing->seconds / total, (double)timing->calls / (double)calls, timing->operations / seconds / 1e9,
           timing->bytes / seconds / 1e9, unit_digits(timing), timing->kernel,
           timing->note->file ? timing->note->file : "",
           timing->note->line ? text_format(arena, ":%d", timing->note->line) : "");
}

static int by_time(const void *first, const void *second) {
    return ascending(&((const TenonTiming *)second)->seconds, &((const TenonTiming *)first)->seconds);
}

typedef LIST(TenonTiming) Rows;

/* Steps that run one kernel on the same amount of work, as the layers of a model do, share a row. */
static Rows merge_steps(Arena *arena, const TenonTiming *timings, size_t count) {
    Rows rows = {ARENA_NEW(arena, TenonTiming, count), .capacity = count};
    Map known = {.arena = arena};
    for (const TenonTiming *timing = timings; timing < timings + count; timing++) {
        if (!timing->kernel)
            continue;
        const char *key =
            text_format(arena, "%g %g %s %s", timing->operations, timing->bytes, unit_digits(timing), timing->kernel);
        TenonTiming *row = map_get_string(&known, key);
        if (!row) {
            map_put_string(&known, key, row = &rows.items[rows.count++]);
            *row = (TenonTiming){.kernel = timing->kernel, .symbol = timing->symbol, .note = timing->note};
        }
        row->calls += timing->calls;
        row->seconds += timing->seconds;
        row->operations += timing->operations;
        row->bytes += timing->bytes;
    }
    return rows;
}

static void profile(Call *call, double seconds) {
    Arena *arena = call->command->arena;
    size_t steps = (size_t)call->library->most_steps;
    TenonTiming *timings = ARENA_NEW(arena, TenonTiming, steps);
    size_t calls = measure(call, seconds, FEWEST_CALLS, timings).count;
    Rows rows = merge_steps(arena, timings, steps);
    qsort(rows.items, rows.count, sizeof *rows.items, by_time);
    double total = INSTANT;
    LIST_FOR_EACH (row, &rows)
        total += row->seconds;
    printf("%12s %6s %6s %8s %7s  %-8s  %s\n", "time", "share", "runs", "GFLOP/s", "GB/s", "unit",
           "kernel, and its chief line or node");
    LIST_FOR_EACH (row, &rows)
        print_row(arena, row, calls, total);
}

int command_bench(Command *command) {
    const char *chosen = command_option(command, OPTION_SECONDS);
    double seconds = 1;
    if (chosen && !(word_number(chosen, &seconds) && seconds >= 0))
        command_misused(command, "--seconds is a number, not '%s'", chosen);
    Call *call = call_open(command);
    call_read_arguments(call, INVENT_MISSING);
    double first = measure(call, 0, 1, NULL).items[0];
    measure(call, seconds / 10, 1, NULL); /* To warm up. */
    Times times = measure(call, seconds, FEWEST_CALLS, NULL);
    printf("%s: median %s, best %s, first %s, over %zu calls\n", call->function->name,
           time_text(command->arena, times.items[times.count / 2]), time_text(command->arena, times.items[0]),
           time_text(command->arena, first), times.count);
    if (command_option(command, OPTION_PROFILE))
        profile(call, seconds);
    return EXIT_SUCCESS;
}
