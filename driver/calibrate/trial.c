#include "driver/calibrate/trial.h"

#include "driver/calibrate/deviation.h"
#include "driver/call/timing.h"

#include <math.h>

enum { FEWEST_CALLS = 5 };

static const double TIMED_SECONDS = 0.1;

typedef struct {
    Trials *trials;
    Command *command; /* With an arena of its own, so that the plan and the library go when the trial ends. */
    Timing timing;
    Outcome outcome;
} Trial;

static Arrays results_for(Call *call, const Strings *sample) {
    call_pass_arguments(call, *sample, REFUSE_MISSING);
    return call_for_results(call);
}

static const Array *first_float_result(const Arrays *results) {
    LIST_FOR_EACH (result, results)
        if (dtype_is_float(result->dtype))
            return result;
    return NULL;
}

static void compare(Outcome *outcome, const Arrays *got, const Arrays *wanted) {
    for (size_t i = 0; i < wanted->count; i++) {
        Deviation deviation = deviation_measure(&got->items[i], &wanted->items[i]);
        outcome->error = fmax(outcome->error, deviation.error);
        if (&wanted->items[i] == first_float_result(wanted)) {
            outcome->rows += deviation.rows;
            outcome->same_rows += deviation.same_rows;
        }
    }
}

static double quickest_call(Call *call, const Strings *sample) {
    call_pass_arguments(call, *sample, REFUSE_MISSING);
    return timing_measure(call, TIMED_SECONDS, FEWEST_CALLS, NULL).items[0];
}

static void run_narrowed(void *state) {
    Trial *trial = state;
    const Trials *trials = trial->trials;
    Call *call = call_open(trial->command);
    for (size_t i = 0; i < trials->samples.count; i++) {
        Arrays results = results_for(call, &trials->samples.items[i]);
        compare(&trial->outcome, &results, &trials->wanted.items[i]);
    }
    if (trial->timing == TIMED)
        trial->outcome.seconds = quickest_call(call, trials->samples.items);
}

static Arrays kept_copy(Arena *arena, const Arrays *results) {
    Arrays copies = {0};
    LIST_FOR_EACH (result, results) {
        Array copy = *result;
        copy.shape = arena_copy(arena, copy.shape, (size_t)copy.rank * sizeof *copy.shape);
        copy.bytes.data = arena_copy(arena, copy.bytes.data, copy.bytes.size);
        LIST_PUSH(arena, &copies, copy);
    }
    return copies;
}

static void run_exact(void *state) {
    Trial *trial = state;
    Trials *trials = trial->trials;
    Arena *arena = trials->command->arena;
    Call *call = call_open(trial->command);
    trials->entry = text_format(arena, "%s", call->function->name);
    trials->samples = samples_find(trial->command, arena, call->function);
    LIST_FOR_EACH (sample, &trials->samples) {
        Arrays results = results_for(call, sample);
        if (!first_float_result(&results))
            diagnostics_fail(trial->command->diagnostics, NO_LOCATION,
                             "%s has no result of floats, so it has no error to measure; return the logits too",
                             trials->entry);
        compare(&trial->outcome, &results, &results);
        LIST_PUSH(arena, &trials->wanted, kept_copy(arena, &results));
    }
    trial->outcome.seconds = quickest_call(call, trials->samples.items);
}

/* Runs a trial in a command of its own. If it fails, so does the whole command. Its notes are dropped, since every
 * build would repeat them. */
static Outcome run_apart(Trials *trials, void (*run)(void *state), const char *precision, Timing timing) {
    Command command = *trials->command;
    command_open(&command);
    command.options[OPTION_PRECISION] = (Strings){&precision, 1, 1};
    Trial trial = {trials, &command, .timing = timing};
    bool succeeded = diagnostics_protect(command.diagnostics, run, &trial);
    Diagnostics *outer = trials->command->diagnostics;
    if (!succeeded)
        text_append(&outer->messages, text_string(&command.diagnostics->messages));
    outer->error_count += !succeeded;
    arena_destroy(command.arena);
    if (!succeeded)
        diagnostics_stop(outer);
    return trial.outcome;
}

Trials *trials_open(Command *command) {
    Trials *trials = ARENA_NEW(command->arena, Trials, 1);
    trials->command = command;
    trials->path =
        path_join(command->arena, folder_create_scratch(command->diagnostics, folder_temporary()), "trial.precision");
    trials->exact = run_apart(trials, run_exact, "float32", TIMED);
    return trials;
}

Outcome trials_run(Trials *trials, Bytes choices, Timing timing) {
    file_write(trials->command->diagnostics, trials->path, choices);
    return run_apart(trials, run_narrowed, trials->path, timing);
}
