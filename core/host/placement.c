/* Orders the tensors of an area so that it is small. This is dynamic storage allocation, which is NP-hard, so it is a
 * greedy search with a few restarts.
 *
 * A try takes the sizes for one sample of the symbols, and places the tensors largest first, each in the lowest gap
 * that its neighbours leave. Only the order of those places is kept, which is valid for any sizes (memory.c):
 *
 *     a: 4 bytes, events 0-1;  b: 8, events 1-2;  c: 2, events 2-3    =>    b at 0, a at 8, c at 8    =>    b, a, c
 *
 * The order is judged on all samples, against a lower bound: the most bytes that are alive at once. Tensors that ended
 * too far above that are placed earlier in the next try. The best try wins, and it is the same on every machine. */
#include "core/host/placement.h"

#include <math.h>
#include <stdlib.h>

/* While more than this many tensors live, the longest-lived get places of their own, which keeps the time linear. */
enum { MOST_SHARING = 256 };
enum { MOST_TRIES = 16 };

/* An area may be this many times the most that lives in it at once. */
#define GOOD_ENOUGH 1.05

typedef struct {
    Arena *arena;
    IntervalList intervals;
    int sample_count;
    double least[MOST_SAMPLES]; /* No area can be smaller. */
    uint32_t seed;
} Placer;

/* Neighbours */

static size_t drop_dead(Interval **live, size_t count, size_t now) {
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (live[i]->storage->last >= now)
            live[kept++] = live[i];
    return kept;
}

static size_t set_longest_apart(Interval **live, size_t count) {
    size_t longest = 0;
    for (size_t i = 1; i < count; i++)
        longest = live[i]->storage->last > live[longest]->storage->last ? i : longest;
    live[longest]->is_apart = true;
    live[longest] = live[--count];
    return count;
}

static void find_neighbours(Arena *arena, const IntervalList *intervals) {
    Interval *live[MOST_SHARING + 1];
    size_t count = 0;
    LIST_FOR_EACH (interval, intervals) {
        count = drop_dead(live, count, (*interval)->storage->first);
        for (size_t i = 0; i < count; i++) {
            LIST_PUSH(arena, &live[i]->neighbours, *interval);
            LIST_PUSH(arena, &(*interval)->neighbours, live[i]);
        }
        live[count++] = *interval;
        if (count > MOST_SHARING)
            count = set_longest_apart(live, count);
    }
}

/* The most bytes that are alive at once. That peak comes at some tensor's birth, so only births are looked at. */
static double largest_live_set(const IntervalList *intervals, int sample) {
    double largest = 0;
    LIST_FOR_EACH (interval, intervals) {
        double live = (*interval)->sizes[sample];
        LIST_FOR_EACH (other, &(*interval)->neighbours)
            live += (*other)->index < (*interval)->index && !(*other)->is_apart ? (*other)->sizes[sample] : 0;
        largest = fmax(largest, live);
    }
    return largest;
}

/* Orders */

static int compare(double a, double b, const Interval *first, const Interval *second) {
    return a != b ? (a > b) - (a < b) : (first->index > second->index) - (first->index < second->index);
}

static int by_priority(const void *first, const void *second) {
    const Interval *a = *(Interval *const *)first, *b = *(Interval *const *)second;
    return compare(b->priority, a->priority, a, b);
}

static int by_place(const void *first, const void *second) {
    const Interval *a = *(Interval *const *)first, *b = *(Interval *const *)second;
    return compare(a->place, b->place, a, b);
}

static void sort_intervals(IntervalList *intervals, int (*order)(const void *, const void *)) {
    if (intervals->count > 1)
        qsort(intervals->items, intervals->count, sizeof(Interval *), order);
}

/* Tries */

/* Puts the interval in the lowest gap between its placed neighbours. `placed` is a list to reuse for those. */
static void place_lowest(Arena *arena, Interval *interval, int sample, IntervalList *placed) {
    placed->count = 0;
    LIST_FOR_EACH (other, &interval->neighbours)
        if ((*other)->is_placed)
            LIST_PUSH(arena, placed, *other);
    sort_intervals(placed, by_place);
    interval->place = 0;
    LIST_FOR_EACH (other, placed)
        if ((*other)->place < interval->place + interval->sizes[sample])
            interval->place = fmax(interval->place, (*other)->place + (*other)->sizes[sample]);
    interval->is_placed = true;
}

/* Leaves the intervals sorted by their places. */
static void place_all(Placer *placer, int sample) {
    LIST_FOR_EACH (interval, &placer->intervals) {
        (*interval)->is_placed = false;
        (*interval)->priority = (*interval)->urgency * (*interval)->sizes[sample];
    }
    sort_intervals(&placer->intervals, by_priority);
    IntervalList placed = {0};
    LIST_FOR_EACH (interval, &placer->intervals)
        place_lowest(placer->arena, *interval, sample, &placed);
    sort_intervals(&placer->intervals, by_place);
}

/* The size of the area for a sample, with the intervals in their present order, over the least that it could be. */
static double excess(const Placer *placer, int sample) {
    double total = 0;
    LIST_FOR_EACH (interval, &placer->intervals) {
        double start = 0;
        LIST_FOR_EACH (other, &(*interval)->neighbours)
            if (!(*other)->is_apart && by_place(other, interval) < 0)
                start = fmax(start, (*other)->ends[sample]);
        total = fmax(total, (*interval)->ends[sample] = start + (*interval)->sizes[sample]);
    }
    return total / placer->least[sample];
}

static double worst_excess(const Placer *placer) {
    double worst = 0;
    for (int sample = 0; sample < placer->sample_count; sample++)
        worst = fmax(worst, excess(placer, sample));
    return worst;
}

/* From a half to a little under two, and the same on every machine. */
static double random_factor(Placer *placer) {
    placer->seed = placer->seed * 1664525 + 1013904223;
    return 0.5 + (placer->seed >> 24) / 200.0;
}

static bool is_too_high(const Placer *placer, const Interval *interval) {
    for (int sample = 0; sample < placer->sample_count; sample++)
        if (interval->ends[sample] > placer->least[sample] * GOOD_ENOUGH)
            return true;
    return false;
}

/* Has each interval that is too high placed earlier in the next try, and its neighbours in another order. */
static void shake(Placer *placer) {
    LIST_FOR_EACH (interval, &placer->intervals) {
        if (!is_too_high(placer, *interval))
            continue;
        (*interval)->urgency *= 2;
        LIST_FOR_EACH (other, &(*interval)->neighbours)
            (*other)->urgency *= random_factor(placer);
    }
}

/* The first tries go by size alone, one for each sample. Only later ones are shaken. */
static void rank_by_best_try(Placer *placer) {
    double best = INFINITY;
    for (int attempt = 0; attempt < MOST_TRIES && best > GOOD_ENOUGH; attempt++) {
        if (attempt >= placer->sample_count)
            shake(placer);
        place_all(placer, attempt % placer->sample_count);
        double worst = worst_excess(placer);
        for (size_t i = 0; worst < best && i < placer->intervals.count; i++)
            placer->intervals.items[i]->rank = i;
        best = fmin(best, worst);
    }
}

IntervalList place_intervals(Arena *arena, const IntervalList *intervals, int sample_count) {
    Placer placer = {arena, .sample_count = sample_count};
    find_neighbours(arena, intervals);
    LIST_FOR_EACH (interval, intervals) {
        (*interval)->index = (size_t)(interval - intervals->items);
        (*interval)->urgency = 1;
        if (!(*interval)->is_apart)
            LIST_PUSH(arena, &placer.intervals, *interval);
    }
    for (int sample = 0; sample < sample_count; sample++)
        placer.least[sample] = largest_live_set(&placer.intervals, sample);
    rank_by_best_try(&placer);
    LIST_FOR_EACH (interval, &placer.intervals)
        (*interval)->place = (double)(*interval)->rank;
    sort_intervals(&placer.intervals, by_place);
    return placer.intervals;
}
