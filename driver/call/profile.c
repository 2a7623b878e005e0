#include "driver/call/profile.h"

#include "driver/call/timing.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

/* Steps that run one kernel on the same amount of work, as the layers of a model do. The numbers are for one call. */
typedef struct {
    const TenonTiming *first;
    const char *key;
    double runs, seconds, operations, bytes;
} ProfileRow;

typedef LIST(ProfileRow) ProfileRows;

Profile profile_start(Call *call) {
    return (Profile){call, .timings = ARENA_NEW(call->command->arena, TenonTiming, (size_t)call->library->most_steps)};
}

void profile_measure(Profile *profile, double seconds, size_t fewest) {
    profile->calls += timing_measure(profile->call, seconds, fewest, profile->timings).count;
}

/* A unit's symbol ends with its key. */
static const char *unit_digits(const TenonTiming *timing) {
    return timing->symbol ? strrchr(timing->symbol, '_') + 1 : "";
}

static int slowest_first(const void *first, const void *second) {
    double a = ((const ProfileRow *)first)->seconds, b = ((const ProfileRow *)second)->seconds;
    return (a < b) - (a > b);
}

static ProfileRows merge_steps(const Profile *profile) {
    Arena *arena = profile->call->command->arena;
    size_t count = (size_t)profile->call->library->most_steps;
    ProfileRows rows = {ARENA_NEW(arena, ProfileRow, count + 1), .capacity = count};
    Map known = {.arena = arena};
    for (const TenonTiming *timing = profile->timings; timing < profile->timings + count; timing++) {
        if (!timing->kernel)
            continue;
        double runs = (double)timing->calls, calls = (double)profile->calls;
        const char *key = text_format(arena, "%g %g %s %s", timing->operations / runs, timing->bytes / runs,
                                      unit_digits(timing), timing->kernel);
        ProfileRow *row = map_get_string(&known, key);
        if (!row) {
            map_put_string(&known, key, row = &rows.items[rows.count++]);
            *row = (ProfileRow){timing, .key = key};
        }
        row->runs += runs / calls;
        row->seconds += timing->seconds / calls;
        row->operations += timing->operations / calls;
        row->bytes += timing->bytes / calls;
    }
    qsort(rows.items, rows.count, sizeof *rows.items, slowest_first);
    return rows;
}

static double billions_a_second(const ProfileRow *row, double amount) {
    return amount / fmax(row->seconds, INSTANT) / 1e9;
}

static const char *kernel_text(Arena *arena, const ProfileRow *row) {
    const TenonStepNote *note = row->first->note;
    return text_format(arena, "%s  %s%s", row->first->kernel, note->file ? note->file : "",
                       note->line ? text_format(arena, ":%d", note->line) : "");
}

static const char *tasks_text(Arena *arena, const Profile *profile, const ProfileRow *row) {
    bool is_counted = row->first->tasks && !profile->call->library->accelerator;
    return is_counted ? text_format(arena, "%u", row->first->tasks) : "-";
}

void profile_print(const Profile *profile) {
    Arena *arena = profile->call->command->arena;
    ProfileRows rows = merge_steps(profile);
    double total = INSTANT;
    LIST_FOR_EACH (row, &rows)
        total += row->seconds;
    printf("%12s %6s %6s %8s %7s %7s  %-8s  %s\n", "time", "share", "runs", "GFLOP/s", "GB/s", "tasks", "unit",
           "kernel, and its chief line or node");
    LIST_FOR_EACH (row, &rows)
        printf("%12s %5.1f%% %6g %8.1f %7.1f %7s  %-8.8s  %s\n", time_text(arena, row->seconds),
               100 * row->seconds / total, row->runs, billions_a_second(row, row->operations),
               billions_a_second(row, row->bytes), tasks_text(arena, profile, row), unit_digits(row->first),
               kernel_text(arena, row));
}

/* Side by side */

typedef struct {
    const ProfileRow *first, *second; /* One may be NULL. */
} RowPair;

typedef LIST(RowPair) Pairs;

static bool is_same_work(const ProfileRow *a, const ProfileRow *b) {
    return !strcmp(a->key, b->key);
}

static bool is_same_place(const ProfileRow *a, const ProfileRow *b) {
    const TenonStepNote *first = a->first->note, *second = b->first->note;
    return first->file && second->file && !strcmp(first->file, second->file) && first->line == second->line;
}

static bool is_namesake(const ProfileRow *a, const ProfileRow *b) {
    return !strcmp(a->first->kernel, b->first->kernel);
}

/* A kernel that was edited is another unit, and is known by its place or its name. */
static Pairs pair_rows(Arena *arena, const ProfileRows *first, const ProfileRows *second) {
    static bool (*const likenesses[])(const ProfileRow *, const ProfileRow *) = {is_same_work, is_same_place,
                                                                                 is_namesake};
    Pairs pairs = {0};
    bool *is_paired = ARENA_NEW(arena, bool, second->count);
    LIST_FOR_EACH (row, first)
        LIST_PUSH(arena, &pairs, (RowPair){.first = row});
    for (size_t i = 0; i < COUNT_OF(likenesses); i++) {
        LIST_FOR_EACH (pair, &pairs) {
            for (size_t j = 0; j < second->count && !pair->second; j++) {
                if (is_paired[j] || !likenesses[i](pair->first, &second->items[j]))
                    continue;
                pair->second = &second->items[j];
                is_paired[j] = true;
            }
        }
    }
    for (size_t j = 0; j < second->count; j++)
        if (!is_paired[j])
            LIST_PUSH(arena, &pairs, (RowPair){.second = &second->items[j]});
    return pairs;
}

static double change_of(const RowPair *pair) {
    return (pair->second ? pair->second->seconds : 0) - (pair->first ? pair->first->seconds : 0);
}

static int greatest_change_first(const void *first, const void *second) {
    double a = fabs(change_of(first)), b = fabs(change_of(second));
    return (a < b) - (a > b);
}

static void print_side(Arena *arena, const ProfileRow *row) {
    if (row)
        printf("%12s %5g %8.1f ", time_text(arena, row->seconds), row->runs, billions_a_second(row, row->operations));
    else
        printf("%12s %5s %8s ", "-", "", "");
}

static void print_pair(Arena *arena, const RowPair *pair) {
    const ProfileRow *first = pair->first, *second = pair->second;
    print_side(arena, first);
    print_side(arena, second);
    bool is_edited = first && second && strcmp(unit_digits(first->first), unit_digits(second->first)) != 0;
    const char *change =
        text_format(arena, "%c%s", change_of(pair) < 0 ? '-' : '+', time_text(arena, fabs(change_of(pair))));
    printf("%12s  %s%s%s\n", change, is_edited ? first->first->kernel : "", is_edited ? " -> " : "",
           kernel_text(arena, second ? second : first));
}

void profile_print_pair(const Profile *first, const Profile *second) {
    Arena *arena = first->call->command->arena;
    ProfileRows first_rows = merge_steps(first), second_rows = merge_steps(second);
    Pairs pairs = pair_rows(arena, &first_rows, &second_rows);
    if (pairs.count)
        qsort(pairs.items, pairs.count, sizeof *pairs.items, greatest_change_first);
    printf("%12s %5s %8s %12s %5s %8s %12s  %s\n", "A", "runs", "GFLOP/s", "B", "runs", "GFLOP/s", "change",
           "kernel, and its chief line or node");
    LIST_FOR_EACH (pair, &pairs)
        print_pair(arena, pair);
}
