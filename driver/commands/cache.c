/* `tenon cache stats|gc|verify`. */
#include "driver/command.h"
#include "store/store.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static int print_statistics(Command *command, Store *store) {
    static const char *const names[] = {[ROW_FACT] = "facts",
                                        [ROW_CODE] = "units",
                                        [ROW_WEIGHT] = "weights",
                                        [ROW_RECIPE] = "recipes",
                                        [ROW_FOLDER] = "work folders"};
    Amount amounts[ROW_KIND_COUNT], total = {0};
    store_measure(store, amounts);
    printf("%-13s%s\n", "store", store_location(store));
    for (int kind = 0; kind < ROW_KIND_COUNT; kind++) {
        printf("%-13s%8" PRId64 " %12s\n", names[kind], amounts[kind].count,
               store_size_text(command->arena, amounts[kind].size));
        total = (Amount){total.count + amounts[kind].count, total.size + amounts[kind].size};
    }
    printf("%-13s%8" PRId64 " %12s\n", "total", total.count, store_size_text(command->arena, total.size));
    printf("%-13s%21s\n", "limit", store_size_text(command->arena, store_limit(store)));
    return EXIT_SUCCESS;
}

static int collect(Command *command, Store *store) {
    const char *chosen = command_option(command, OPTION_LIMIT);
    int64_t limit = store_limit(store);
    if (chosen && !store_parse_size(chosen, &limit))
        command_misused(command, "--limit is a size such as 500M or 20G, not '%s'", chosen);
    Amount removed = store_collect(store, limit);
    printf("removed %" PRId64 " entries, %s\n", removed.count, store_size_text(command->arena, removed.size));
    return EXIT_SUCCESS;
}

static int verify(Command *command, Store *store) {
    Verdict verdict = store_verify(store);
    LIST_FOR_EACH (path, &verdict.damaged)
        diagnostics_error(command->diagnostics, NO_LOCATION, "%s was damaged or missing; it has been dropped", *path);
    printf("checked %" PRId64 " files, %zu damaged\n", verdict.checked, verdict.damaged.count);
    return verdict.damaged.count ? EXIT_FAILURE : EXIT_SUCCESS;
}

int command_cache(Command *command) {
    static const struct {
        const char *name;
        int (*run)(Command *command, Store *store);
    } actions[] = {{"stats", print_statistics}, {"gc", collect}, {"verify", verify}};
    for (size_t i = 0; i < COUNT_OF(actions); i++)
        if (!strcmp(actions[i].name, command->operands.items[0]))
            return actions[i].run(command, store_open(command->diagnostics, NULL));
    command_misused(command, "'cache' takes stats, gc or verify, not '%s'", command->operands.items[0]);
}
