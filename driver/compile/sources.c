/* From the files on a command line to one module. The work is in three steps, so that a build whose plan is in the
 * store stops early: opening maps the files, weighing hashes their weights, and reading parses the scripts,
 * translates the ONNX models and binds the weights. */
#include "driver/compile/sources.h"

#include "core/ir/items.h"
#include "core/ir/make.h"
#include "core/ir/stream.h"
#include "core/ir/tensor.h"
#include "core/passes/passes.h"
#include "core/script/open.h"
#include "core/support/spelling.h"

#include <string.h>

/* Opening */

static void read_sizes(Sources *sources) {
    Command *command = sources->command;
    LIST_FOR_EACH (word, &command->options[OPTION_DIM]) {
        Dim dim;
        if (!dim_parse(command->arena, *word, &dim))
            command_misused(command, "--dim is NAME=N or NAME=LOW..HIGH, not '%s'", *word);
        LIST_PUSH(command->arena, &sources->dims.given, dim);
    }
    LIST_FOR_EACH (word, &command->options[OPTION_SHAPE]) {
        StatedShape shape;
        if (!stated_shape_parse(command->arena, *word, &shape))
            command_misused(command, "--shape is an input's name and its sizes, as in x=1,3,h,w, not '%s'", *word);
        LIST_PUSH(command->arena, &sources->shapes, shape);
    }
}

static ScriptInput open_script(Diagnostics *diagnostics, ScriptInput input) {
    input.text = script_open(diagnostics, input.path);
    input.neighbors = neighbors_find(diagnostics, input.path, input.text);
    return input;
}

/* The name of a node may hold an equals sign itself. */
static void open_replacement(Sources *sources, const char *word) {
    Command *command = sources->command;
    const char *equals = strchr(word, '=');
    if (!equals || equals == word || !equals[1])
        command_misused(command, "--replace is WHAT=FILE:NAME, as in Relu=kernels.py:relu, not '%s'", word);
    ScriptInput input;
    while ((input = script_input(command->arena, equals + 1)).entry)
        equals += strlen(input.entry) + 1;
    const char *what = arena_copy(command->arena, word, (size_t)(equals - word));
    LIST_FOR_EACH (earlier, &sources->replacement_sources)
        if (!strcmp(earlier->what, what))
            command_misused(command, "--replace names '%s' twice", what);
    LIST_PUSH(command->arena, &sources->replacement_sources,
              (ReplacementSource){what, open_script(command->diagnostics, input)});
}

static void open_file(Sources *sources, ScriptInput input) {
    Command *command = sources->command;
    sources->first_path = sources->first_path ? sources->first_path : input.path;
    if (!word_has_suffix(input.path, ".onnx")) {
        LIST_PUSH(command->arena, &sources->scripts, open_script(command->diagnostics, input));
        return;
    }
    if (input.part && strcmp(input.part, "main") != 0)
        diagnostics_fail(command->diagnostics, NO_LOCATION, "%s does not define '%s': an ONNX file has only 'main'",
                         input.path, input.part);
    OnnxModel *model = onnx_decode(command->diagnostics, file_map_stamped(command->diagnostics, input.path));
    LIST_PUSH(command->arena, &sources->models, (ModelSource){input.entry ? input.entry : "main", .model = model});
}

Sources *sources_open(Command *command, const char *const *files, size_t count) {
    Sources *sources = ARENA_NEW(command->arena, Sources, 1);
    sources->command = command;
    read_sizes(sources);
    for (size_t i = 0; i < count; i++)
        open_file(sources, script_input(command->arena, files[i]));
    LIST_FOR_EACH (word, &command->options[OPTION_REPLACE])
        open_replacement(sources, *word);
    return sources;
}

typedef LIST(const ScriptInput *) Inputs;

static Inputs all_scripts(const Sources *sources) {
    Inputs inputs = {0};
    LIST_FOR_EACH (script, &sources->scripts)
        LIST_PUSH(sources->command->arena, &inputs, script);
    LIST_FOR_EACH (replacement, &sources->replacement_sources)
        LIST_PUSH(sources->command->arena, &inputs, &replacement->input);
    return inputs;
}

Texts sources_texts(const Sources *sources) {
    Inputs inputs = all_scripts(sources);
    Texts texts = {0};
    LIST_FOR_EACH (input, &inputs) {
        LIST_PUSH(sources->command->arena, &texts, (*input)->text);
        LIST_FOR_EACH (neighbor, &(*input)->neighbors)
            LIST_PUSH(sources->command->arena, &texts, (*neighbor)->text);
    }
    return texts;
}

/* Weights */

NamedArray sources_array(Arena *arena, const OnnxTensor *tensor) {
    Array array = {tensor->element->dtype, (int)tensor->shape.count, tensor->shape.items, tensor->bytes};
    if (onnx_element_is_narrow(tensor->element))
        array = (Array){DTYPE_UINT(8), 1, arena_copy(arena, &(int64_t){(int64_t)tensor->bytes.size}, sizeof(int64_t)),
                        tensor->bytes};
    return (NamedArray){tensor->name, array, .is_decoded = !tensor->file};
}

typedef struct {
    Arena *arena;
    const OnnxModel *model;
} ModelListing;

static NamedArrays list_tensors(void *state) {
    const ModelListing *listing = state;
    NamedArrays arrays = {0};
    LIST_FOR_EACH (tensor, &listing->model->tensors)
        LIST_PUSH(listing->arena, &arrays, sources_array(listing->arena, *tensor));
    return arrays;
}

static bool expects_retraining(const Sources *sources) {
    const char *weights = command_option(sources->command, OPTION_WEIGHTS);
    return weights && !strcmp(weights, "replaceable");
}

void sources_weigh(Sources *sources, Store *store) {
    Command *command = sources->command;
    sources->inventory = (Inventory){command->diagnostics, store, .is_replaceable = expects_retraining(sources)};
    sources->params = params_open(&sources->inventory, &command->options[OPTION_PARAMS]);
    LIST_FOR_EACH (source, &sources->models) {
        source->findings = inventory_take(&sources->inventory, LIST_ITEMS(&source->model->files), list_tensors,
                                          &(ModelListing){command->arena, source->model});
        if (source->findings.count != source->model->tensors.count)
            diagnostics_fail(command->diagnostics, source->model->location, "it changed during the build; build again");
    }
}

static Hash with_name(Hash hash, const char *name) {
    return hash_combine(hash, name ? hash_string(name) : (Hash){0});
}

static Hash with_file(Hash hash, const char *path, Bytes text) {
    return hash_combine(with_name(hash, path), hash_bytes(text.data, text.size));
}

Hash sources_hash(const Sources *sources) {
    Hash hash = {0};
    Inputs inputs = all_scripts(sources);
    LIST_FOR_EACH (input, &inputs) {
        hash = with_file(with_name(with_name(hash, (*input)->part), (*input)->entry), (*input)->path, (*input)->text);
        LIST_FOR_EACH (neighbor, &(*input)->neighbors)
            hash = with_file(hash, (*neighbor)->path, (*neighbor)->text);
    }
    LIST_FOR_EACH (source, &sources->models) {
        hash = with_name(with_name(hash, source->model->files.items[0]->path), source->entry);
        hash = hash_combine(hash, onnx_outline_hash(source->model));
    }
    return hash;
}

/* Reading */

/* Nothing is replaced inside a replacement, so it may use the operator whose place it takes. */
static void read_replacements(Sources *sources) {
    Context *context = sources->command->context;
    LIST_FOR_EACH (source, &sources->replacement_sources) {
        Script script = script_read(context, &(ScriptRequest){.inputs = &source->input, .input_count = 1});
        const Node *definitions = script.module->operands[MODULE_DEFINITIONS];
        if (!script.is_function && definitions->count != 1)
            diagnostics_fail(context->diagnostics, script.module->location,
                             "--replace %s needs one function; pick it with %s:NAME, or %s:MODULE.NAME", source->what,
                             source->input.path, source->input.path);
        replacements_add(context, &sources->replacements, source->what, script.module);
    }
}

static Replacements *replacements_of(Sources *sources) {
    return sources->replacements.given.count ? &sources->replacements : NULL;
}

static ScriptRequest script_request(Sources *sources, bool inspecting) {
    return (ScriptRequest){LIST_ITEMS(&sources->scripts), &sources->dims, inspecting, replacements_of(sources)};
}

static Node *module_of(Context *context, Node *const *definitions, size_t count) {
    return MAKE(context, NODE_MODULE, make_list(context, definitions, count), NULL, NULL);
}

static Script read_scripts(Sources *sources, bool inspecting) {
    Context *context = sources->command->context;
    ScriptRequest request = script_request(sources, inspecting);
    return sources->scripts.count ? script_read(context, &request) : (Script){.module = module_of(context, NULL, 0)};
}

static OnnxTranslation translate(Sources *sources, const ModelSource *source) {
    OnnxRequest request = {source->entry, &sources->dims, &sources->shapes, replacements_of(sources),
                           expects_retraining(sources)};
    return onnx_read(sources->command->context, source->model, &request);
}

static Node *define(Context *context, const ModelSource *source, Node *function) {
    Node *global = make_named(context, NODE_GLOBAL, source->entry);
    context->location = source->model->location;
    Node *definition = MAKE(context, NODE_DEFINITION, global, function);
    definition->name = function->name = global->value.text;
    return definition;
}

static Node *definition_named(const Node *module, const Node *global) {
    NODE_FOR_EACH (definition, module->operands[MODULE_DEFINITIONS])
        if ((*definition)->operands[DEFINITION_GLOBAL] == global)
            return *definition;
    return NULL;
}

/* Some of a model's numbers end up in its function, such as sizes and exponents. Weights from a model with other
 * such numbers would give wrong results, so the role of each weight includes a hash of the whole function. */
static Hash function_hash(Context *context, Node *function) {
    Stream stream = stream_write(context, function, STREAM_BARE);
    Hash hash = hash_bytes(stream.bytes.data, stream.bytes.size);
    LIST_FOR_EACH (external, &stream.externals)
        if ((*external)->kind == NODE_CONSTANT)
            hash = hash_combine(hash, (*external)->value.tensor->hash);
    return hash;
}

/* The model is bound in a module of its own, where no other file's names can meet its weights'. */
static Node *define_bound(Sources *sources, const ModelSource *source) {
    Context *context = sources->command->context;
    OnnxTranslation translation = translate(sources, source);
    LIST(Weight) weights = {0};
    Hash place = expects_retraining(sources) ? function_hash(context, translation.function) : (Hash){0};
    LIST_FOR_EACH (weight, &translation.weights) {
        NamedArray array = sources_array(context->arena, weight->tensor);
        const Finding *finding = &source->findings.items[weight->tensor->position];
        place = with_name(place, source->entry);
        Node *constant = inventory_constant(&sources->inventory, context, &array, weight->tensor->file, finding, place);
        LIST_PUSH(context->arena, &weights, (Weight){weight->parameter->name, .constant = constant});
    }
    Node *definition = define(context, source, translation.function);
    return definition_named(bind_weights(context, module_of(context, &definition, 1), LIST_ITEMS(&weights)),
                            definition->operands[DEFINITION_GLOBAL]);
}

static Node *with_definition(Context *context, Node *module, Node *definition) {
    const Node *other = definition_named(module, definition->operands[DEFINITION_GLOBAL]);
    if (other) {
        diagnostics_error(context->diagnostics, definition->location,
                          "there are two functions named '%s'; give a file's 'main' another name with ENTRY=FILE",
                          definition->operands[DEFINITION_GLOBAL]->value.text);
        diagnostics_note(context->diagnostics, other->location, "the other is here");
        diagnostics_stop(context->diagnostics);
    }
    Node *definitions = items_join(module->operands[MODULE_DEFINITIONS], make_list(context, &definition, 1));
    return node_with(context, module, MODULE_DEFINITIONS, definitions);
}

static Node *with_replacements(Sources *sources, Node *module) {
    LIST_FOR_EACH (definition, &sources->replacements.definitions)
        module = with_definition(sources->command->context, module, *definition);
    return module;
}

static void require_options_used(const Sources *sources) {
    Command *command = sources->command;
    replacements_require_used(command->context, &sources->replacements);
    dims_require_used(command->diagnostics, &sources->dims);
    Strings inputs = {0};
    LIST_FOR_EACH (source, &sources->models)
        LIST_FOR_EACH (input, &source->model->graph.inputs)
            LIST_PUSH(command->arena, &inputs, input->name);
    LIST_FOR_EACH (shape, &sources->shapes)
        if (!shape->is_used)
            diagnostics_fail(command->diagnostics, NO_LOCATION,
                             "--shape %s: no ONNX file here has an input of that name%s", shape->input,
                             choices_text(command->arena, shape->input, "inputs", &inputs));
}

Node *sources_read(Sources *sources) {
    Context *context = sources->command->context;
    if (sources->params.count && !sources->scripts.count)
        command_misused(sources->command, "--params is for scripts; an ONNX file holds its own weights");
    read_replacements(sources);
    Node *module = params_bind(context, &sources->inventory, &sources->params, read_scripts(sources, false).module);
    LIST_FOR_EACH (source, &sources->models)
        module = with_definition(context, module, define_bound(sources, source));
    require_options_used(sources);
    return with_replacements(sources, module);
}

Script sources_inspect(Sources *sources) {
    Context *context = sources->command->context;
    read_replacements(sources);
    Script script = read_scripts(sources, true);
    LIST_FOR_EACH (source, &sources->models)
        script.module =
            with_definition(context, script.module, define(context, source, translate(sources, source).function));
    require_options_used(sources);
    script.module = with_replacements(sources, script.module);
    return script;
}

OnnxTranslation sources_translate(Sources *sources) {
    OnnxTranslation translation = translate(sources, sources->models.items);
    require_options_used(sources);
    return translation;
}

void sources_check(Sources *sources) {
    read_replacements(sources);
    ScriptRequest request = script_request(sources, true);
    script_check(sources->command->context, &request);
    LIST_FOR_EACH (source, &sources->models)
        translate(sources, source);
    require_options_used(sources);
}
