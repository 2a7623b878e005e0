/* Where a build's time goes. */
#ifndef TENON_DRIVER_COMPILE_TIMELINE_H
#define TENON_DRIVER_COMPILE_TIMELINE_H

#include "core/support/clock.h"
#include "graphgen/task.h"

typedef struct {
    const char *name;
    double start, end;
    const Task *task; /* NULL for a phase of the driver's own. */
    int process;
} TimeSpan;

typedef struct {
    Arena *arena;
    double start, last;
    LIST(TimeSpan) spans;
} Timeline;

static inline Timeline timeline_start(Arena *arena) {
    double now = clock_seconds();
    return (Timeline){.arena = arena, .start = now, .last = now};
}

/* Names the time since the last phase ended. */
static inline void timeline_mark(Timeline *timeline, const char *phase) {
    double now = clock_seconds();
    LIST_PUSH(timeline->arena, &timeline->spans, (TimeSpan){.name = phase, .start = timeline->last, .end = now});
    timeline->last = now;
}

#endif
