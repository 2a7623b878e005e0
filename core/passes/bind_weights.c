/* Binds the parameters of public functions to weights, by name. A bound parameter leaves the signature, and a
 * weight's shape fixes the symbolic sizes in its parameter's type. With a weight w of shape (4, 8):
 *
 *     def main(x: Tensor((n, k)), w: Tensor((k, 8))):          def main(x: Tensor((n, 4))):
 *         ...                                            ->        w = match_cast(the weight, Tensor((4, 8)))
 *                                                                  ...
 */
#include "core/passes/passes.h"

#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/print.h"
#include "core/ir/walk.h"
#include "core/passes/module.h"
#include "core/relax/types/type.h"
#include "core/support/identifier.h"
#include "core/support/spelling.h"

#include <string.h>

enum { REPORTED_PER_FUNCTION = 10, MOST_SPARE_COMPARED = 100 };

/* The weights for one entry, or those for all. */
typedef struct {
    Map exact, respelled, ambiguous; /* name -> Weight; the last holds a second one with the same respelling */
    bool is_used;
} WeightNames;

typedef struct {
    ModuleEditor editor;
    Context *context;
    const Weight *weights;
    size_t count;
    Map groups; /* By entry; "" is for all. */

    /* Calls inside the module still pass every argument, so they go to a private copy of the function as it was. */
    Map copies; /* GLOBAL of a public function -> the copy's GLOBAL */

    Map used;       /* The weights that have been bound. */
    NodeList spare; /* The parameters that have not. */

    /* For the function at hand. */
    const char *entry;
    Map sizes; /* symbolic size -> the weights' INTEGER for it */
    int faults;
} Binder;

static WeightNames *group_of(Binder *binder, const char *entry) {
    Map empty = {.arena = binder->context->arena};
    const char *key = entry ? entry : "";
    WeightNames *group = map_get_string(&binder->groups, key);
    if (!group) {
        group = arena_copy(empty.arena, &(WeightNames){empty, empty, .ambiguous = empty}, sizeof *group);
        map_put_string(&binder->groups, key, group);
    }
    return group;
}

static void index_weights(Binder *binder) {
    for (const Weight *weight = binder->weights; weight && weight < binder->weights + binder->count; weight++) {
        WeightNames *group = group_of(binder, weight->entry);
        const char *name = identifier_for_python(binder->context->arena, weight->name);
        map_put_string(&group->exact, weight->name, (void *)weight);
        map_put_string(map_get_string(&group->respelled, name) ? &group->ambiguous : &group->respelled, name,
                       (void *)weight);
    }
}

/* A model whose file is the wrong one has hundreds of faults, and the first few tell the story. */
static bool should_report(Binder *binder) {
    return binder->faults++ < REPORTED_PER_FUNCTION;
}

static const Weight *find_in_group(Binder *binder, const WeightNames *group, const Node *parameter) {
    const char *name = parameter->name ? parameter->name : "";
    const Weight *weight = map_get_string(&group->exact, name), *rival = map_get_string(&group->ambiguous, name);
    if (weight)
        return weight;
    weight = map_get_string(&group->respelled, name);
    if (rival && should_report(binder))
        diagnostics_error(binder->context->diagnostics, parameter->location,
                          "parameter '%s' could be weight '%s' or '%s'; rename one of them", name, weight->name,
                          rival->name);
    return weight;
}

static const Weight *find_weight(Binder *binder, const Node *parameter) {
    const Weight *own = find_in_group(binder, group_of(binder, binder->entry), parameter);
    const Weight *weight = own ? own : find_in_group(binder, group_of(binder, NULL), parameter);
    if (weight)
        group_of(binder, weight->entry)->is_used = true;
    return weight;
}

static bool is_for_entry(const Weight *weight, const char *entry) {
    return !weight->entry || !strcmp(weight->entry, entry);
}

static void report_unbound(Binder *binder, const Node *parameter) {
    Arena *arena = binder->context->arena;
    Suggestion suggestion = {.wanted = parameter->name};
    for (size_t i = 0; i < binder->count; i++)
        if (is_for_entry(&binder->weights[i], binder->entry))
            suggestion_consider(&suggestion, binder->weights[i].name);
    const char *remedy =
        suggestion.best ? suggestion_text(arena, &suggestion) : "; add it to the file, or raise num_input";
    diagnostics_error(binder->context->diagnostics, parameter->location,
                      "parameter '%s' is a weight, being past num_input, but --params has none of that name%s",
                      parameter->name, remedy);
}

static Node *fix_size(void *state, Node *node) {
    const Binder *binder = state;
    return node->variables ? map_get(&binder->sizes, node) : node;
}

static void learn_size(void *state, Node *size, Node *value) {
    Binder *binder = state;
    if (value && dtype_is_integer(size->dtype) && !map_get(&binder->sizes, size))
        map_put(&binder->sizes, size, CAST(size->dtype, value));
}

static bool weight_fits(Binder *binder, Node *wanted, Node *type) {
    Context *context = binder->context;
    if (!type_agrees(context, wanted, type))
        return false;
    type_match_sizes(wanted, type, learn_size, binder);
    return type_agrees(context, node_rewrite(context, wanted, &(Rewriter){.before = fix_size, .state = binder}), type);
}

static void check_weight(Binder *binder, Node *parameter, const Weight *weight) {
    Context *context = binder->context;
    Node *wanted = type_of(context, parameter), *type = type_of(context, weight->constant);
    if (dtype_is_void(type->dtype) || !dtype_is_computable(type->dtype))
        diagnostics_fail(
            context->diagnostics, parameter->location,
            "weight '%s' has %s, which is not supported in a build; convert it to float16 or float32", weight->name,
            dtype_is_void(type->dtype) ? "an unknown dtype"
                                       : text_format(context->arena, "the dtype %s", dtype_name(type->dtype).text));
    if (!weight_fits(binder, wanted, type) && should_report(binder))
        diagnostics_error(context->diagnostics, parameter->location,
                          "parameter '%s' is %s, but weight '%s' is %s; export the script and its weights together",
                          parameter->name, node_text(context, wanted), weight->name, node_text(context, type));
}

static Node *simplify_shape(void *state, Node *node) {
    return node->kind == NODE_SHAPE ? simplify(((const Binder *)state)->context, node) : node;
}

/* A scalar parameter stays one even if a weight fixes it: the match_cast then checks the caller's value. */
static Node *fix_sizes(Binder *binder, Node *function) {
    NODE_FOR_EACH (parameter, function->operands[FUNCTION_PARAMETERS])
        if (map_get(&binder->sizes, *parameter))
            map_put(&binder->sizes, *parameter, *parameter);
    if (!binder->sizes.count)
        return function;
    return node_rewrite(binder->context, function,
                        &(Rewriter){.before = fix_size, .after = simplify_shape, .state = binder});
}

static void stop_if_faulty(const Binder *binder, const Node *function) {
    Context *context = binder->context;
    if (binder->faults > REPORTED_PER_FUNCTION)
        diagnostics_note(context->diagnostics, function->location, "%d more weights have faults",
                         binder->faults - REPORTED_PER_FUNCTION);
    if (binder->faults)
        diagnostics_stop(context->diagnostics);
}

/* The weight that a parameter is bound to, or NULL. `input_count` is the function's `num_input`, which may be NULL. */
static const Weight *bind_parameter(Binder *binder, Node *parameter, size_t position, const Node *input_count) {
    bool is_declared = node_is(input_count, NODE_INTEGER);
    if (is_declared && (int64_t)position < input_count->value.integer)
        return NULL;
    const Weight *weight = find_weight(binder, parameter);
    if (weight) {
        map_put(&binder->used, weight, parameter);
        check_weight(binder, parameter, weight);
    } else if (!is_declared) {
        LIST_PUSH(binder->context->arena, &binder->spare, parameter);
    } else if (should_report(binder)) {
        report_unbound(binder, parameter);
    }
    return weight;
}

/* Each bound parameter is defined by a match_cast of its weight, at the top of the body. */
static Node *bind_function(Binder *binder, Node *function) {
    Context *context = binder->context;
    Node *parameters = function->operands[FUNCTION_PARAMETERS], *body = function->operands[FUNCTION_BODY];
    const Node *input_count = node_lookup(function->operands[FUNCTION_ATTRIBUTES], "num_input");
    NodeList kept = {0}, statements = {0};
    binder->sizes = (Map){.arena = context->arena};
    binder->faults = 0;
    for (size_t i = 0; i < parameters->count; i++) {
        Node *parameter = parameters->operands[i];
        context->location = parameter->location;
        const Weight *weight = bind_parameter(binder, parameter, i, input_count);
        if (weight)
            LIST_PUSH(context->arena, &statements, MAKE(context, NODE_MATCH_CAST, parameter, weight->constant));
        else
            LIST_PUSH(context->arena, &kept, parameter);
    }
    stop_if_faulty(binder, function);
    node_list_append(context, &statements, body->operands[BODY_STATEMENTS]);
    Node *operands[] = {
        [FUNCTION_PARAMETERS] = make_list(context, LIST_ITEMS(&kept)),
        [FUNCTION_RESULT] = function->operands[FUNCTION_RESULT],
        [FUNCTION_ATTRIBUTES] = make_entry(context, function->operands[FUNCTION_ATTRIBUTES], "num_input", NULL),
        [FUNCTION_BODY] = node_with(context, body, BODY_STATEMENTS,
                                    node_rebuild(context, body->operands[BODY_STATEMENTS], LIST_ITEMS(&statements))),
    };
    return fix_sizes(binder, node_rebuild(context, function, operands, FUNCTION_OPERANDS));
}

static Node *call_copy(void *state, Node *node) {
    const Binder *binder = state;
    if (node->kind == NODE_GLOBAL)
        return map_get(&binder->copies, node);
    return node->kind == NODE_VARIABLE ? node : NULL;
}

static Node *bind_definition(void *state, Node *global, Node *function) {
    Binder *binder = state;
    function = node_rewrite(binder->context, function, &(Rewriter){.before = call_copy, .state = binder});
    if (!is_public_function(function))
        return function;
    editor_define(&binder->editor, map_get(&binder->copies, global), private_copy(binder->context, function));
    binder->entry = global->value.text;
    return bind_function(binder, function);
}

/* Without `num_input` any parameter may be an input, so a weight that nearly has its name is only worth a note. */
static void note_near_miss(const Binder *binder, Node *parameter) {
    Context *context = binder->context;
    Suggestion suggestion = {.wanted = parameter->name ? parameter->name : ""};
    for (const Weight *weight = binder->weights; weight && weight < binder->weights + binder->count; weight++)
        if (!map_get(&binder->used, weight) && type_of(context, weight->constant) == type_of(context, parameter))
            suggestion_consider(&suggestion, weight->name);
    if (suggestion.best)
        diagnostics_note(context->diagnostics, parameter->location,
                         "no weight is called '%s', so it stays an argument%s", parameter->name,
                         suggestion_text(context->arena, &suggestion));
}

static void require_entries(const Binder *binder, const Strings *entries) {
    Context *context = binder->context;
    for (const Weight *weight = binder->weights; weight && weight < binder->weights + binder->count; weight++)
        if (weight->entry && !text_is_among(weight->entry, LIST_ITEMS(entries)))
            diagnostics_fail(context->diagnostics, NO_LOCATION,
                             "--params %s=FILE: no script has a public Relax function of that name%s", weight->entry,
                             choices_text(context->arena, weight->entry, "functions", entries));
}

static void require_groups_used(Binder *binder) {
    for (const Weight *weight = binder->weights; weight && weight < binder->weights + binder->count; weight++)
        if (!group_of(binder, weight->entry)->is_used)
            diagnostics_fail(
                binder->context->diagnostics, NO_LOCATION,
                "--params binds nothing: no parameter of %s, past its num_input, is named after any of its "
                "weights, such as '%s'; export the script and its weights together",
                weight->entry ? weight->entry : "a public Relax function", weight->name);
}

Node *bind_weights(Context *context, Node *module, const Weight *weights, size_t count) {
    Map empty = {.arena = context->arena};
    Binder binder = {editor_open(context, module), context, weights, count, empty, .copies = empty, .used = empty};
    index_weights(&binder);
    Strings entries = {0};
    NODE_FOR_EACH (definition, module->operands[MODULE_DEFINITIONS]) {
        Node *global = (*definition)->operands[DEFINITION_GLOBAL];
        if (!is_public_function((*definition)->operands[DEFINITION_FUNCTION]))
            continue;
        LIST_PUSH(context->arena, &entries, global->value.text);
        map_put(&binder.copies, global,
                editor_new_global(&binder.editor, text_format(context->arena, "%s.unbound", global->value.text)));
    }
    require_entries(&binder, &entries);
    module = editor_rewrite(&binder.editor, bind_definition, &binder);
    for (size_t i = 0; i < binder.spare.count && i < MOST_SPARE_COMPARED; i++)
        note_near_miss(&binder, binder.spare.items[i]);
    require_groups_used(&binder);
    return module;
}
