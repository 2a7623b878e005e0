#include "core/host/listing.h"

#include <inttypes.h>

static const char *const ACTION_NAMES[TENON_ACTION_COUNT] = {
    [TENON_ACTION_KERNEL] = "KERNEL",   [TENON_ACTION_CHECK] = "CHECK",       [TENON_ACTION_PRINT] = "PRINT",
    [TENON_ACTION_RESERVE] = "RESERVE", [TENON_ACTION_ALLOCATE] = "ALLOCATE", [TENON_ACTION_RELEASE] = "RELEASE",
    [TENON_ACTION_CLAIM] = "CLAIM",     [TENON_ACTION_FINISH] = "FINISH",     [TENON_ACTION_COPY] = "COPY",
    [TENON_ACTION_EXTEND] = "EXTEND",   [TENON_ACTION_SET] = "SET",           [TENON_ACTION_READ] = "READ",
    [TENON_ACTION_CALL] = "CALL",       [TENON_ACTION_DESCRIBE] = "DESCRIBE", [TENON_ACTION_ADOPT] = "ADOPT",
    [TENON_ACTION_SCRATCH] = "SCRATCH", [TENON_ACTION_GROW] = "GROW",         [TENON_ACTION_ASSIGN] = "ASSIGN",
    [TENON_ACTION_CARRY] = "CARRY",     [TENON_ACTION_DRAW] = "DRAW",
};

/* A sum without its terms that are zero. */
static const char *operand_text(Arena *arena, const ProgramOperand *listed) {
    TenonOperand operand = listed->operand;
    Text sum = {.arena = arena};
    if (listed->constant >= 0)
        text_print(&sum, "weight %" PRId32, listed->constant);
    else if (operand.base != TENON_LOCAL_ZERO)
        text_print(&sum, "locals[%" PRId32 "]", operand.base);
    if (operand.offset != TENON_LOCAL_ZERO)
        text_print(&sum, "%slocals[%" PRId32 "]", sum.size ? " + " : "", operand.offset);
    if (operand.constant || !sum.size)
        text_print(&sum, "%s%" PRId64, sum.size ? " + " : "", operand.constant);
    return text_string(&sum);
}

static void list_step(Text *text, const Program *program, const ProgramFunction *function, const ProgramStep *step) {
    text_print(text, "#     %s %zu", ACTION_NAMES[step->action], step->target);
    for (size_t i = 0; i < step->operand_count; i++)
        text_print(text, "%s %s", i ? "," : ":",
                   operand_text(text->arena, &function->operands.items[step->first_operand + i]));
    const char *note = step->action == TENON_ACTION_KERNEL ? program->kernels.items[step->target].name : step->text;
    if (note && *note)
        text_print(text, "  (%s)", text_printable(text->arena, note));
    text_append(text, "\n");
}

static void list_function(Text *text, const Program *program, const ProgramFunction *function) {
    const size_t *starts = function->runs.items;
    for (size_t run = 0; run + 1 < function->runs.count; run++) {
        text_print(text, "\n# Run %zu of %s\n", run, text_printable(text->arena, function->name));
        for (size_t i = starts[run]; i < starts[run + 1]; i++)
            list_step(text, program, function, &function->steps.items[i]);
    }
}

void program_list_steps(Text *text, const Program *program) {
    LIST_FOR_EACH (function, &program->functions)
        list_function(text, program, *function);
}
