/* `tenon legalize`, `codegen` and `pack`. */
#include "driver/compile/steps.h"
#include "driver/claim.h"
#include "driver/toolchain.h"

#include <stdio.h>
#include <string.h>

static bool print_line(void *state, const char *line) {
    (void)state;
    return puts(line) >= 0;
}

static int run_command(Command *command, StepKind kind) {
    const char *driver = command_option(command, OPTION_LOG);
    if (driver && strcmp(driver, hash_digits(tenon_identity()).text) != 0)
        diagnostics_fail(command->diagnostics, NO_LOCATION, "the tenon program changed during the build; build again");
    BuildStep step = {kind, command->operands.items[0], command_required(command, OPTION_OUTPUT),
                      .log = driver ? print_line : NULL};
    if (!text_ends_with(step.output, "/"))
        claim_output(command, step.output, CLAIM_ARCHIVE);
    return step_run(command->diagnostics, &step) ? EXIT_SUCCESS : EXIT_FAILURE;
}

int command_legalize(Command *command) {
    return run_command(command, STEP_LEGALIZE);
}

int command_codegen(Command *command) {
    return run_command(command, STEP_CODEGEN);
}

int command_pack(Command *command) {
    return run_command(command, STEP_PACK);
}
