#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/print.h"
#include "core/relax/state.h"

/* Scopes */

static bool is_seen_from(const void *state, const Node *node, const RelaxBlock *block) {
    const RelaxBuilder *builder = state;
    const RelaxBlock *home = map_get(&builder->family->homes, node);
    while (block && block != home)
        block = block->outer;
    return block;
}

static bool is_visible(const void *state, const Node *node) {
    const RelaxBuilder *builder = state;
    return is_seen_from(builder, node, builder->block);
}

static bool is_visible_in_signature(const void *state, const Node *node) {
    const RelaxBuilder *builder = state;
    return is_seen_from(builder, node, &builder->signature);
}

static bool is_in_signature(const void *state, const Node *variable) {
    const RelaxBuilder *builder = state;
    return map_get(&builder->family->homes, variable) == &builder->signature;
}

VariableSet relax_visible(const RelaxBuilder *builder) {
    return (VariableSet){is_visible, builder};
}

Node *relax_name_of(const RelaxBuilder *builder, const Node *expression) {
    Node *variable = map_get(&builder->family->names, expression);
    return variable && is_visible(builder, variable) ? variable : NULL;
}

typedef struct {
    RelaxBuilder *builder;
    RelaxBlock *block;
} Definer;

static void define_size(void *state, Node *size, Node *value) {
    const Definer *definer = state;
    (void)value;
    if (!is_seen_from(definer->builder, size, definer->block))
        map_put(&definer->builder->family->homes, size, definer->block);
}

/* A new variable. The sizes that stand alone in its type get values with it, if they have none. */
static Node *define(RelaxBuilder *builder, RelaxBlock *block, const char *name, Node *type) {
    Node *variable = make_typed_variable(builder->context, name, type);
    map_put(&builder->family->homes, variable, block);
    type_match_sizes(type, NULL, define_size, &(Definer){builder, block});
    return variable;
}

static void emit(RelaxBuilder *builder, Node *statement) {
    LIST_PUSH(builder->context->arena, &builder->block->statements, statement);
    elements_note(builder->family->elements, statement);
}

/* Functions */

static RelaxBuilder *builder_open(Context *context, RelaxFamily *family, const char *name, FunctionFlags flags) {
    RelaxBuilder *builder = ARENA_NEW(context->arena, RelaxBuilder, 1);
    *builder = (RelaxBuilder){context, family, .name = name, .flags = flags, .block = &builder->body};
    builder->sizes.arena = builder->forced.arena = context->arena;
    builder->body.outer = &builder->signature;
    return builder;
}

RelaxBuilder *relax_function_open(Context *context, const char *name, FunctionFlags flags, DimList *dims) {
    Map empty = {.arena = context->arena};
    RelaxFamily family = {empty, empty, empty, elements_create(context)};
    RelaxBuilder *builder = builder_open(context, arena_copy(context->arena, &family, sizeof family), name, flags);
    builder->dims = dims;
    return builder;
}

RelaxBuilder *relax_nested_open(RelaxBuilder *outer, const char *name) {
    RelaxBuilder *builder =
        builder_open(outer->context, outer->family, name, FUNCTION_PRIVATE | (outer->flags & FUNCTION_IMPURE));
    builder->outer = outer;
    builder->signature.outer = outer->block;
    return builder;
}

Node *relax_size(RelaxBuilder *builder, const char *name) {
    Context *context = builder->context;
    Node *size = map_get_string(&builder->sizes, name);
    if (size)
        return size;
    Dim range = {.name = name, .high = INT64_MAX};
    dims_narrow(builder->dims, &range);
    if (range.low > range.high)
        CONTEXT_FAIL(context, "the bounds of '%s' in --dim leave it no value", name);
    size = range.low == range.high ? make_index(context, range.low) : dim_variable(context, range, DTYPE_INDEX);
    map_put_string(&builder->sizes, name, size);
    return size;
}

Node *relax_parameter(RelaxBuilder *builder, const char *name, Node *type) {
    Node *parameter = define(builder, &builder->signature, name, type);
    LIST_PUSH(builder->context->arena, &builder->parameters, parameter);
    return parameter;
}

void relax_attribute(RelaxBuilder *builder, const char *key, Node *value) {
    builder->attributes = make_entry(builder->context, builder->attributes, key, value);
}

static Node *for_callers(const RelaxBuilder *builder, Node *type) {
    return type_within(builder->context, type, (VariableSet){is_visible_in_signature, builder});
}

static Node *make_function(const RelaxBuilder *builder, Node *body) {
    Node *parameters = make_list(builder->context, LIST_ITEMS(&builder->parameters));
    Node *function = node_create(builder->context, NODE_FUNCTION, DTYPE_VOID, INTEGER_VALUE(builder->flags),
                                 NODES(parameters, builder->result, builder->attributes, body));
    function->name = builder->name;
    return function;
}

Node *relax_declare_result(RelaxBuilder *builder, Node *type) {
    builder->result = for_callers(builder, type);
    Node *callable = type_of(builder->context, make_function(builder, NULL));
    builder->variable = define(builder, builder->signature.outer, builder->name, callable);
    map_put(&builder->family->callees, builder->variable, builder);
    return builder->variable;
}

/* What a declared type says beyond the inferred one is checked when the function runs. */
static Node *settle_result(RelaxBuilder *builder, Node *result) {
    Context *context = builder->context;
    Node *type = type_of(context, result), *inferred = for_callers(builder, type);
    if (!builder->result)
        builder->result = inferred;
    if (!type_agrees(context, type, builder->result))
        CONTEXT_FAIL(context, "'%s' is declared to return %s, but this is %s", builder->name,
                     node_text(context, builder->result), node_text(context, type));
    Node *refined = type_refine(context, inferred, builder->result, relax_visible(builder), true);
    return refined == inferred ? result : relax_match_cast(builder, "gv", result, refined);
}

Node *relax_function_close(RelaxBuilder *builder, Node *result) {
    result = settle_result(builder, result);
    Node *function = make_function(builder, relax_body_close(builder, result));
    if (builder->outer && !builder->variable)
        relax_declare_result(builder, builder->result);
    if (builder->outer)
        emit(builder->outer, MAKE(builder->context, NODE_BIND, builder->variable, function));
    return function;
}

Node *relax_call_function(RelaxBuilder *builder, Node *function, Node *const *arguments, size_t count) {
    Context *context = builder->context;
    const RelaxBuilder *nested = map_get(&builder->family->callees, function);
    Callee callee = {nested->name, nested->parameters, nested->result, .own = {is_in_signature, nested}};
    Node **parts = ARENA_NEW(context->arena, Node *, APPLY_ARGUMENTS + count);
    parts[APPLY_TYPE] = type_of_call(context, &callee, arguments, count);
    parts[APPLY_CALLEE] = function;
    for (size_t i = 0; i < count; i++)
        parts[APPLY_ARGUMENTS + i] = arguments[i];
    return make_node(context, NODE_APPLY, parts, APPLY_ARGUMENTS + count);
}

/* Bindings */

Node *relax_bind(RelaxBuilder *builder, const char *name, Node *value) {
    Context *context = builder->context;
    for (size_t i = APPLY_ARGUMENTS; value->kind == NODE_APPLY && i < value->count; i++)
        if (node_is(value->operands[i], NODE_APPLY))
            value = node_with(context, value, i, relax_bind(builder, name, value->operands[i]));
    Node *variable = define(builder, builder->block, name, type_of(context, value));
    emit(builder, MAKE(context, NODE_BIND, variable, value));
    return variable;
}

Node *relax_match_cast(RelaxBuilder *builder, const char *name, Node *value, Node *type) {
    Context *context = builder->context;
    if (!type_agrees(context, type_of(context, value), type))
        CONTEXT_FAIL(context, "a value of type %s can never match %s", node_text(context, type_of(context, value)),
                     node_text(context, type));
    Node *variable = define(builder, builder->block, name, type);
    emit(builder, MAKE(context, NODE_MATCH_CAST, variable, value));
    return variable;
}

void relax_require(RelaxBuilder *builder, Node *condition, const char *message) {
    Context *context = builder->context;
    condition = simplify(context, condition);
    if (node_is_integer(condition, 0))
        CONTEXT_FAIL(context, "%s", message);
    if (condition->kind == NODE_INTEGER || is_visible(builder, condition))
        return;
    map_put(&builder->family->homes, condition, builder->block);
    emit(builder, MAKE(context, NODE_ASSERT, condition, make_string(context, message)));
}

/* Branches */

void relax_body_open(RelaxBuilder *builder) {
    builder->block = arena_copy(builder->context->arena, &(RelaxBlock){.outer = builder->block}, sizeof(RelaxBlock));
}

Node *relax_body_close(RelaxBuilder *builder, Node *result) {
    Node *statements = make_node(builder->context, NODE_SEQUENCE, LIST_ITEMS(&builder->block->statements));
    builder->block = builder->block->outer;
    return MAKE(builder->context, NODE_BODY, statements, result);
}

Node *relax_bind_conditional(RelaxBuilder *builder, const char *name, Node *condition, Node *then, Node *otherwise) {
    Context *context = builder->context;
    Node *type = type_join(context, type_within(context, type_of(context, then), relax_visible(builder)),
                           type_within(context, type_of(context, otherwise), relax_visible(builder)));
    return relax_bind(builder, name, MAKE(context, NODE_CONDITIONAL, type, condition, then, otherwise));
}
