/* Private to core/host. Decides which of the tensors that live at the same time lies above which. Their sizes may be
 * symbolic, so the order is chosen to be good for a few samples of the symbols' values. */
#ifndef TENON_CORE_HOST_PLACEMENT_H
#define TENON_CORE_HOST_PLACEMENT_H

#include "core/host/trace.h"

enum { MOST_SAMPLES = 3 };

/* A planned storage in an area. */
typedef struct Interval {
    Storage *storage;
    Node *bytes, *end;          /* For memory.c: its aligned size, and its offset plus that. */
    double sizes[MOST_SAMPLES]; /* Never zero, so that any two neighbours lie one above the other. */

    LIST(struct Interval *) neighbours; /* Those that live at the same time. */
    bool is_apart;                      /* It shares memory with none, and has no rank. */
    size_t rank;                        /* It lies above its neighbours of lower rank. */

    /* Private to placement.c. */
    size_t index;
    double place, urgency, priority, ends[MOST_SAMPLES];
    bool is_placed;
} Interval;

typedef LIST(Interval *) IntervalList;

/* Takes intervals in the order of their births, with that many of their sizes. Returns those that are not apart, by
 * rank. */
IntervalList place_intervals(Arena *arena, const IntervalList *intervals, int sample_count);

#endif
