/* `tenon calibrate`. */
#include "driver/calibrate/search.h"
#include "driver/call/timing.h"
#include "driver/claim.h"

#include <math.h>
#include <stdio.h>

static double read_bound(const Command *command) {
    const char *text = command_required(command, OPTION_WITHIN);
    double bound;
    if (!word_number(text, &bound) || !isfinite(bound) || bound <= 0)
        command_misused(command, "--within is a relative error above 0, such as 0.05, not '%s'", text);
    return bound;
}

static void refuse_fixed_precisions(const Command *command) {
    if (is_shared_library(command->operands.items[0]))
        command_misused(command, "'calibrate' builds a model many times, so it needs the model and not a library");
    if (command_option(command, OPTION_PRECISION) || command_option(command, OPTION_PLAIN))
        command_misused(command, "'calibrate' chooses the precisions, so it takes neither --precision nor --plain");
}

static const char *error_text(Arena *arena, const NamedProduct *product, Precision choice) {
    if (choice == PRECISION_FLOAT32)
        return "0";
    return text_format(arena, "%s%.2g", product->is_measured[choice] ? "" : "~", sqrt(product->variances[choice]));
}

static void print_products(Arena *arena, const NamedProducts *products, const Precision *choices) {
    printf("%-9s %9s  %-39s %s\n", "choice", "error", "runs on", "product");
    for (size_t i = 0; i < products->count; i++) {
        const NamedProduct *product = &products->items[i];
        printf("%-9s %9s  %-39s %s\n", precision_name(choices[i]), error_text(arena, product, choices[i]),
               product->is_called ? product->chosen_method : "(another entry's)",
               text_printable(arena, precision_file_spell(arena, product->name)));
    }
}

static const char *describe_error(const Trials *trials, const Outcome *outcome, double bound) {
    size_t count = trials->samples.count;
    return text_format(trials->command->arena, "relative error %.3g, within %g, on %zu sample%s", outcome->error, bound,
                       count, count == 1 ? "" : "s");
}

static void print_summary(const Trials *trials, const Outcome *outcome, double bound) {
    Arena *arena = trials->command->arena;
    puts(describe_error(trials, outcome, bound));
    if (outcome->rows)
        printf("the largest result stays the largest in %zu of %zu rows\n", outcome->same_rows, outcome->rows);
    printf("a call takes %s, and %s in float32\n", time_text(arena, outcome->seconds),
           time_text(arena, trials->exact.seconds));
}

/* It holds no time and no path, so that calibrating again changes it only if the choices or their error change. */
static void write_choices(const Request *request, const char *path, const char *error, Bytes choices) {
    Command *command = request->command;
    Text file = {.arena = command->arena};
    text_append(&file, PRECISIONS_TITLE " for ");
    LIST_FOR_EACH (target, &request->targets)
        text_print(&file, "%s%s", target == request->targets.items ? "" : ",", target->cpu);
    text_print(&file, ": %s.\n", error);
    text_write(&file, choices.data, choices.size);
    folder_create(path_folder(command->arena, path));
    file_write(command->diagnostics, path, text_bytes(&file));
}

int command_calibrate(Command *command) {
    const char *path = command_required(command, OPTION_OUTPUT);
    double bound = read_bound(command);
    refuse_fixed_precisions(command);
    const Request *request = products_plan(command);
    const Precisions *noted = &request->precision->precisions;
    claim_output(command, path, CLAIM_PRECISIONS);
    if (!noted->notes.count)
        diagnostics_fail(command->diagnostics, NO_LOCATION,
                         "%s has no product with bound weights whose precision is open; a script's are bound with "
                         "--params",
                         command->operands.items[0]);

    Trials *trials = trials_open(command);
    NamedProducts products = products_survey(request, trials->entry);
    const Precision *choices = search_precisions(trials, &products, bound);
    Bytes text = products_print_choices(command->arena, &products, choices);
    Outcome outcome = trials_run(trials, text, TIMED);
    if (outcome.error > bound)
        diagnostics_fail(command->diagnostics, NO_LOCATION,
                         "%s gives other results each time that it is called, so its error cannot be measured",
                         trials->entry);

    products_describe(command, &products, choices, trials->entry);
    print_products(command->arena, &products, choices);
    print_summary(trials, &outcome, bound);
    fflush(stdout);
    write_choices(request, path, describe_error(trials, &outcome, bound), text);
    return EXIT_SUCCESS;
}
