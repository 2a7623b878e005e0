/* `tenon bench`, of one model or of two. */
#include "core/support/clock.h"
#include "driver/call/expect.h"
#include "driver/call/profile.h"
#include "driver/call/timing.h"
#include "driver/call/transfer.h"
#include "driver/compile/request.h"

#include <math.h>
#include <stdio.h>

enum {
    FEWEST_CALLS = 5,
    FEWEST_ROUNDS = 6,
    MOST_ROUNDS = 30,
};

static const double CLEAR_SHARE = 0.8; /* Of the rounds, that the faster must win. */

typedef struct {
    Call *call;
    Arrays results;
    double first; /* The time of its first call. */
    Times times;
    Profile profile;
} Contender;

static Contender contender_open(Command *command) {
    Contender contender = {.call = call_open(command)};
    call_pass_arguments(contender.call, call_own_arguments(command), INVENT_MISSING);
    double start = clock_seconds();
    call_invoke(contender.call, NULL);
    contender.first = clock_seconds() - start;
    contender.results = call_results(contender.call);
    call_release(contender.call);
    if (contender.call->emulation) /* That time included the start of the emulator. */
        contender.first = timing_measure(contender.call, 0, 1, NULL).items[0];
    contender.profile = profile_start(contender.call);
    return contender;
}

static void print_times(const Contender *contender, const char *label) {
    Arena *arena = contender->call->command->arena;
    printf("%s: median %s, best %s, first %s, over %zu calls\n", label,
           time_text(arena, times_median(&contender->times)), time_text(arena, contender->times.items[0]),
           time_text(arena, contender->first), contender->times.count);
    if (contender->call->library->accelerator)
        transfer_print_device_code(contender->call->command->diagnostics, contender->call->library->accelerator);
}

static void bench_one(Command *command, double seconds) {
    Contender contender = contender_open(command);
    timing_measure(contender.call, seconds / 10, 1, NULL); /* To warm up. */
    contender.times = timing_measure(contender.call, seconds, FEWEST_CALLS, NULL);
    print_times(&contender, contender.call->function->name);
    if (!command_option(command, OPTION_PROFILE))
        return;
    profile_measure(&contender.profile, seconds, FEWEST_CALLS);
    profile_print(&contender.profile);
}

/* Two models */

static bool is_script(Arena *arena, const char *word) {
    return word_has_suffix(script_input(arena, word).path, ".py");
}

static bool is_model(Arena *arena, const char *word) {
    return is_shared_library(word) || is_script(arena, word) ||
           word_has_suffix(script_input(arena, word).path, ".onnx");
}

/* The command as it would be for one of the two alone, without the options that only the other has a use for. */
static Command *command_for_side(const Command *command, size_t position) {
    Arena *arena = command->arena;
    const char *own = command->operands.items[position], *other = command->operands.items[1 - position];
    Command *contender = arena_copy(arena, command, sizeof *command);
    contender->outputs = (Map){.arena = arena};
    contender->operands = (Strings){0};
    for (size_t i = 1; i < command->operands.count; i++)
        LIST_PUSH(arena, &contender->operands, i == 1 ? own : command->operands.items[i]);
    bool builds_only_other = is_shared_library(own) && !is_shared_library(other);
    for (Option option = 0; builds_only_other && option < OPTION_COUNT; option++)
        if (command_option_group(option) & TAKES_BUILD)
            contender->options[option].count = 0;
    if (!is_script(arena, own) && is_script(arena, other))
        contender->options[OPTION_PARAMS].count = 0;
    return contender;
}

/* The first calls bring the model back into the caches, and let the other's threads go to sleep. */
static double run_round(Contender *contender, double seconds) {
    timing_measure(contender->call, seconds / 4, 1, NULL);
    Times times = timing_measure(contender->call, seconds, 1, NULL);
    LIST_FOR_EACH (time, &times)
        LIST_PUSH(contender->call->command->arena, &contender->times, *time);
    if (command_option(contender->call->command, OPTION_PROFILE))
        profile_measure(&contender->profile, seconds, 1);
    return fmax(times_median(&times), INSTANT);
}

/* Returns A's time over B's for each round, sorted. They take turns at going first, so a drift favours neither. */
static Times run_rounds(Contender sides[2], double seconds) {
    Times ratios = {0};
    double end = clock_seconds() + 2 * seconds;
    while (ratios.count < FEWEST_ROUNDS || (ratios.count < MOST_ROUNDS && clock_seconds() < end)) {
        double medians[2];
        size_t leader = ratios.count % 2;
        medians[leader] = run_round(&sides[leader], seconds / MOST_ROUNDS);
        medians[1 - leader] = run_round(&sides[1 - leader], seconds / MOST_ROUNDS);
        LIST_PUSH(sides->call->command->arena, &ratios, medians[0] / medians[1]);
    }
    times_sort(&ratios);
    return ratios;
}

static void print_verdict(const Times *ratios) {
    double ratio = times_median(ratios);
    size_t wins = 0;
    LIST_FOR_EACH (each, ratios)
        wins += (*each > 1) == (ratio > 1);
    bool is_clear = (double)wins >= CLEAR_SHARE * (double)ratios->count;
    printf("%s%s is %.2f times as fast as %s, and the faster in %zu of %zu rounds\n",
           is_clear ? "" : "no clear difference: ", ratio > 1 ? "B" : "A", ratio > 1 ? ratio : 1 / ratio,
           ratio > 1 ? "A" : "B", wins, ratios->count);
}

static void print_agreement(Command *command, const Arrays *first, const Arrays *second, Tolerance tolerance) {
    if (first->count != second->count) {
        printf("the results differ: A gives %zu, and B %zu\n", first->count, second->count);
        return;
    }
    bool agree = true;
    double greatest = 0;
    for (size_t i = 0; i < first->count; i++) {
        Comparison comparison = expect_compare(command->diagnostics, second->items[i], first->items[i], "A", tolerance);
        if (comparison.difference)
            printf("the results differ: B's result %zu %s\n", i, comparison.difference);
        agree &= !comparison.difference;
        greatest = fmax(greatest, comparison.greatest);
    }
    if (agree && greatest > 0)
        printf("the results agree, to within %.2g\n", greatest);
    else if (agree)
        puts("the results agree exactly");
}

static void bench_two(Command *command, double seconds) {
    Tolerance tolerance = expect_tolerance(command);
    Contender sides[2];
    for (size_t i = 0; i < COUNT_OF(sides); i++)
        sides[i] = contender_open(command_for_side(command, i));
    Times ratios = run_rounds(sides, seconds);
    for (size_t i = 0; i < COUNT_OF(sides); i++) {
        times_sort(&sides[i].times);
        print_times(&sides[i], text_format(command->arena, "%c, %s", i ? 'B' : 'A', command->operands.items[i]));
    }
    print_verdict(&ratios);
    print_agreement(command, &sides[0].results, &sides[1].results, tolerance);
    if (command_option(command, OPTION_PROFILE))
        profile_print_pair(&sides[0].profile, &sides[1].profile);
}

int command_bench(Command *command) {
    const char *chosen = command_option(command, OPTION_SECONDS);
    double seconds = 1;
    if (chosen && !(word_number(chosen, &seconds) && seconds >= 0))
        command_misused(command, "--seconds is a number, not '%s'", chosen);
    bool has_two = command->operands.count > 1 && is_model(command->arena, command->operands.items[1]);
    (has_two ? bench_two : bench_one)(command, seconds);
    return EXIT_SUCCESS;
}
