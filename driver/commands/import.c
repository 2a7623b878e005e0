/* `tenon import`: an ONNX model as a script and a file of weights, for a user to edit. */
#include "core/ir/make.h"
#include "core/script/print.h"
#include "core/support/identifier.h"
#include "driver/claim.h"
#include "driver/compile/sources.h"

#include <string.h>

static const char *weights_path_for(Command *command, const char *script_path) {
    if (!text_ends_with(script_path, ".py"))
        command_misused(command, "-o names a script such as model.py, not '%s'", script_path);
    return text_format(command->arena, "%.*s.safetensors", (int)(strlen(script_path) - strlen(".py")), script_path);
}

/* A weight keeps the model's name if --params will match that with its parameter, and else takes the parameter's. */
static NamedArrays name_weights(Context *context, const OnnxTranslation *translation) {
    Strings printed = script_parameter_names(context, translation->function);
    const char *const *spelling = printed.items + (printed.count - translation->weights.count);
    NamedArrays arrays = {0};
    LIST_FOR_EACH (weight, &translation->weights) {
        NamedArray array = sources_array(context->arena, weight->tensor);
        bool matches = !strcmp(identifier_for_python(context->arena, array.name), *spelling);
        array.name = matches ? array.name : *spelling;
        if (!strcmp(array.name, SAFETENSORS_METADATA))
            array.name = "._metadata__"; /* --params reads the dot as an underscore. */
        LIST_PUSH(context->arena, &arrays, array);
        spelling++;
    }
    return arrays;
}

int command_import(Command *command) {
    Context *context = command->context;
    const char *script_path = command_required(command, OPTION_OUTPUT),
               *weights_path = weights_path_for(command, script_path);
    Sources *sources = sources_open(command, LIST_ITEMS(&command->operands));
    if (!sources->models.count)
        command_misused(command, "'import' takes an .onnx file, not '%s'", sources->first_path);
    ClaimKind claim = command_option(command, OPTION_FORCE) ? CLAIM_ANY : CLAIM_NEW;
    claim_output(command, script_path, claim);
    claim_output(command, weights_path, claim);

    OnnxTranslation translation = sources_translate(sources);
    Node *definition = MAKE(context, NODE_DEFINITION, make_named(context, NODE_GLOBAL, sources->models.items->entry),
                            translation.function);
    const char *script =
        script_print(context, MAKE(context, NODE_MODULE, make_list(context, &definition, 1), NULL, NULL));
    NamedArrays weights = name_weights(context, &translation);
    Pieces pieces = safetensors_pieces(command->arena, &weights);

    /* Both are written before either is put in place. */
    folder_create(path_folder(command->arena, script_path));
    Output *script_file = output_open(command->diagnostics, script_path),
           *weights_file = output_open(command->diagnostics, weights_path);
    output_write(script_file, script, strlen(script));
    output_pieces(weights_file, &pieces);
    output_commit(weights_file);
    output_commit(script_file);
    return EXIT_SUCCESS;
}
