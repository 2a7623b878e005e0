/* `tenon opt`: prints a script with its inferred types, after some passes. */
#include "core/ir/verify.h"
#include "core/passes/passes.h"
#include "core/script/print.h"
#include "core/support/spelling.h"
#include "driver/commands/inspect.h"
#include "targets/module.h"

#include <stdio.h>
#include <string.h>

static Node *make_kernels(Context *context, Node *module) {
    check_dtypes(context, module);
    return to_kernel_form(context, module, RAISE_LOOPS);
}

/* For this machine's CPU. */
static Node *make_plan(Context *context, Node *module) {
    Target target = {.kind = TARGET_LLVM};
    target_resolve(context->diagnostics, &target);
    return target_plan(context, &target, module, &(Precisions){0});
}

typedef enum { FORM_ANY, FORM_SCRIPT, FORM_KERNEL, FORM_PLANNED } ModuleForm;

typedef struct {
    const char *name;
    Node *(*run)(Context *context, Node *module);
    ModuleForm takes, gives;
} NamedPass;

static const NamedPass PASSES[] = {
    {"legalize-ops", legalize_operators, FORM_SCRIPT, FORM_SCRIPT},
    {"lower-runtime-builtin", lower_runtime_builtins, FORM_SCRIPT, FORM_SCRIPT},
    {"lower-match-buffer", lower_match_buffers, FORM_ANY, FORM_ANY},
    {"simplify", simplify_statements, FORM_ANY, FORM_ANY},
    {"kernels", make_kernels, FORM_SCRIPT, FORM_KERNEL},
    {"plan", make_plan, FORM_KERNEL, FORM_PLANNED},
    {"expand-stages", expand_stages, FORM_ANY, FORM_ANY},
};

static Strings list_passes(Arena *arena) {
    Strings names = {0};
    for (size_t i = 0; i < COUNT_OF(PASSES); i++)
        LIST_PUSH(arena, &names, PASSES[i].name);
    return names;
}

const char *command_pass_names(Arena *arena) {
    Strings names = list_passes(arena);
    return names_text(arena, &names);
}

static const NamedPass *find_pass(const Command *command, const char *name) {
    for (size_t i = 0; i < COUNT_OF(PASSES); i++)
        if (!strcmp(PASSES[i].name, name))
            return &PASSES[i];
    Strings names = list_passes(command->arena);
    command_misused(command, "unknown pass '%s'%s", name, choices_text(command->arena, name, "passes", &names));
}

typedef LIST(const NamedPass *) NamedPasses;

/* `plan` brings `kernels` with it. */
static NamedPasses choose_passes(const Command *command) {
    NamedPasses passes = {0};
    ModuleForm form = FORM_SCRIPT;
    LIST_FOR_EACH (list, &command->options[OPTION_PASSES]) {
        Strings names = text_split(command->arena, *list, ',');
        LIST_FOR_EACH (name, &names) {
            const NamedPass *pass = find_pass(command, *name);
            if (pass->takes != FORM_ANY && pass->takes < form)
                command_misused(command, "the pass '%s' cannot follow '%s'", *name,
                                form == FORM_KERNEL ? "kernels" : "plan");
            if (pass->takes > form)
                LIST_PUSH(command->arena, &passes, find_pass(command, "kernels"));
            LIST_PUSH(command->arena, &passes, pass);
            form = pass->gives == FORM_ANY ? form : pass->gives;
        }
    }
    return passes;
}

int command_opt(Command *command) {
    NamedPasses passes = choose_passes(command);
    Script script = inspect_operand(command, 0);
    LIST_FOR_EACH (pass, &passes) {
        script.module = (*pass)->run(command->context, script.module);
        if (!script.unchecked)
            verify_result(script.module, NULL, (*pass)->name);
    }
    Node *definitions = script.module->operands[MODULE_DEFINITIONS];
    Node *root = script.bare && definitions->count == 1 ? item_of(definitions, 0) : script.module;
    fputs((script.unchecked ? script_print_unchecked : script_print)(command->context, root), stdout);
    return EXIT_SUCCESS;
}
