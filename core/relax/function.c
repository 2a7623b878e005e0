/* Builds Relax functions statement by statement, for the readers of both scripts and ONNX files. Every variable,
 * size and assumed condition has a home: the block in which it got its value. It is visible there and in the blocks
 * within. A type that leaves a block, such as the result of a branch or a function, forgets the sizes that are not
 * visible outside. */
#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/print.h"
#include "core/relax/state.h"

/* Scopes */

static bool is_seen_from(const RelaxBuilder *builder, const Node *node, const RelaxBlock *block) {
    const RelaxBlock *home = map_get(&builder->family->homes, node);
    while (block && block != home)
        block = block->outer;
    return block;
}

bool relax_has_value(const RelaxBuilder *builder, const Node *variable) {
    return is_seen_from(builder, variable, builder->block);
}

static bool is_visible(const void *builder, const Node *node) {
    return relax_has_value(builder, node);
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

/* The sizes that stand alone in the variable's type get values with it, if they have none. */
static void define_with_sizes(RelaxBuilder *builder, RelaxBlock *block, Node *variable) {
    map_put(&builder->family->homes, variable, block);
    type_match_sizes(variable->operands[VARIABLE_TYPE], NULL, define_size, &(Definer){builder, block});
}

static Node *new_variable(RelaxBuilder *builder, RelaxBlock *block, const char *name, Node *type) {
    const char *made_up = block->in_dataflow ? "lv" : "gv";
    Node *variable = make_typed_variable(builder->context, name ? name : made_up, type);
    variable->value.integer = block->in_dataflow ? VARIABLE_IN_DATAFLOW : 0;
    map_put(&builder->family->homes, variable, block);
    return variable;
}

void relax_emit(RelaxBuilder *builder, Node *statement) {
    LIST_PUSH(builder->context->arena, &builder->block->statements, statement);
    elements_note(builder->family->elements, statement);
}

/* Functions */

static RelaxBuilder *builder_open(Context *context, RelaxFamily *family, const char *name, FunctionFlags flags) {
    RelaxBuilder *builder = ARENA_NEW(context->arena, RelaxBuilder, 1);
    *builder = (RelaxBuilder){
        context, family, .name = name, .location = context->location, .flags = flags, .block = &builder->body};
    builder->sizes.arena = builder->ranges.arena = context->arena;
    builder->body.outer = &builder->signature;
    builder->result = make_any_type(context);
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
    return relax_nested_open_as(outer, name, FUNCTION_PRIVATE | (outer->flags & FUNCTION_IMPURE));
}

RelaxBuilder *relax_nested_open_as(RelaxBuilder *outer, const char *name, FunctionFlags flags) {
    RelaxBuilder *builder = builder_open(outer->context, outer->family, name, flags);
    builder->outer = outer;
    builder->signature.outer = outer->block;
    return builder;
}

Node *relax_bounded_size(RelaxBuilder *builder, Dim range) {
    Context *context = builder->context;
    Node *size = map_get_string(&builder->sizes, range.name);
    if (size)
        return size;
    size = dims_make_size(context, builder->dims, range, DTYPE_INDEX, true);
    Bounds bounds = bounds_of(context, size);
    size = bounds.low == bounds.high ? make_index(context, bounds.low) : size;
    range = (Dim){range.name, bounds.low, .high = bounds.high};
    map_put(&builder->ranges, size, arena_copy(context->arena, &range, sizeof range));
    map_put_string(&builder->sizes, range.name, size);
    return size;
}

Node *relax_size(RelaxBuilder *builder, const char *name) {
    return relax_bounded_size(builder, (Dim){name, .high = INT64_MAX});
}

void relax_add_parameter(RelaxBuilder *builder, Node *variable) {
    define_with_sizes(builder, &builder->signature, variable);
    LIST_PUSH(builder->context->arena, &builder->parameters, variable);
}

Node *relax_parameter(RelaxBuilder *builder, const char *name, Node *type) {
    if (type_shape(type))
        shape_check(builder->context, type_shape(type), builder->context->location);
    Node *parameter = make_typed_variable(builder->context, name, type);
    relax_add_parameter(builder, parameter);
    return parameter;
}

void relax_attribute(RelaxBuilder *builder, const char *key, Node *value) {
    builder->attributes = make_entry(builder->context, builder->attributes, key, value);
}

void relax_allow_effects(RelaxBuilder *builder) {
    for (; builder; builder = builder->outer)
        builder->flags |= FUNCTION_IMPURE;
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

Node *relax_state_result(RelaxBuilder *builder, Node *type) {
    if (!builder->is_declared)
        builder->result = for_callers(builder, type);
    return builder->result;
}

Node *relax_declare_result(RelaxBuilder *builder, Node *type) {
    relax_state_result(builder, type);
    builder->is_declared = true;
    if (builder->outer && !builder->variable) {
        Node *callable = type_of(builder->context, make_function(builder, NULL));
        builder->variable = new_variable(builder, builder->signature.outer, builder->name, callable);
        map_put(&builder->family->callees, builder->variable, builder);
    }
    return builder->variable;
}

/* The result has the more precise of the stated and the inferred type. But a function that was called before its body
 * was known keeps the declared one, so that its callers' types do not depend on the order of reading. */
static Node *settle_result(RelaxBuilder *builder, Node *result) {
    Context *context = builder->context;
    Node *type = type_of(context, result), *inferred = for_callers(builder, type);
    if (!type_agrees(context, type, builder->result))
        CONTEXT_FAIL(context, "'%s' is declared to return %s, but this is %s", builder->name,
                     node_text(context, builder->result), node_text(context, type));
    Node *refined = type_refine(context, inferred, builder->result, relax_visible(builder), builder->is_declared);
    result = refined == inferred ? result : relax_match_cast(builder, NULL, result, refined);
    relax_declare_result(builder, refined);
    return result;
}

Node *relax_function_close(RelaxBuilder *builder, Node *result) {
    Context *context = builder->context;
    Node *body = relax_body_close(builder, settle_result(builder, result));
    Location location = context->location;
    context->location = builder->location;
    Node *function = make_function(builder, body);
    if (builder->outer)
        relax_emit(builder->outer, MAKE(context, NODE_BIND, builder->variable, function));
    context->location = location;
    return function;
}

Callee relax_callee(const RelaxBuilder *builder) {
    return (Callee){builder->name, builder->parameters, builder->result, .own = {is_in_signature, builder}};
}

Node *relax_call_function(RelaxBuilder *builder, Node *function, Node *const *arguments, size_t count) {
    Context *context = builder->context;
    Callee callee = relax_callee(map_get(&builder->family->callees, function));
    Node **parts = ARENA_NEW(context->arena, Node *, APPLY_ARGUMENTS + count);
    parts[APPLY_TYPE] = type_of_call(context, &callee, arguments, count);
    parts[APPLY_CALLEE] = function;
    for (size_t i = 0; i < count; i++)
        parts[APPLY_ARGUMENTS + i] = arguments[i];
    return make_node(context, NODE_APPLY, parts, APPLY_ARGUMENTS + count);
}

/* Bindings */

Node *relax_bind_arguments(RelaxBuilder *builder, const char *name, Node *call) {
    for (size_t i = APPLY_ARGUMENTS; call->kind == NODE_APPLY && i < call->count; i++)
        if (node_is(call->operands[i], NODE_APPLY))
            call = node_with(builder->context, call, i, relax_bind(builder, name, call->operands[i]));
    return call;
}

Node *relax_bind(RelaxBuilder *builder, const char *name, Node *value) {
    value = relax_bind_arguments(builder, name, value);
    Node *variable = new_variable(builder, builder->block, name, type_of(builder->context, value));
    relax_emit(builder, MAKE(builder->context, NODE_BIND, variable, value));
    return variable;
}

Node *relax_match_cast(RelaxBuilder *builder, const char *name, Node *value, Node *type) {
    Context *context = builder->context;
    if (!type_agrees(context, type_of(context, value), type))
        CONTEXT_FAIL(context, "a value of type %s can never match %s", node_text(context, type_of(context, value)),
                     node_text(context, type));
    Node *variable = new_variable(builder, builder->block, name, type);
    define_with_sizes(builder, builder->block, variable);
    relax_emit(builder, MAKE(context, NODE_MATCH_CAST, variable, value));
    return variable;
}

void relax_assume(RelaxBuilder *builder, Node *condition) {
    map_put(&builder->family->homes, simplify(builder->context, condition), builder->block);
}

bool relax_holds(const RelaxBuilder *builder, Node *condition) {
    condition = simplify(builder->context, condition);
    return prove(builder->context, condition) || (condition->kind != NODE_VARIABLE && is_visible(builder, condition));
}

void relax_require(RelaxBuilder *builder, Node *condition, const char *message) {
    Context *context = builder->context;
    condition = simplify(context, condition);
    if (node_is_integer(condition, 0))
        CONTEXT_FAIL(context, "%s", message);
    if (condition->kind == NODE_INTEGER || is_visible(builder, condition))
        return;
    relax_assume(builder, condition);
    relax_emit(builder, MAKE(context, NODE_ASSERT, condition, make_string(context, message)));
}

/* Blocks */

void relax_dataflow_open(RelaxBuilder *builder) {
    builder->block->in_dataflow = true;
    builder->block->dataflow_start = builder->block->statements.count;
}

Node *relax_dataflow_close(RelaxBuilder *builder) {
    RelaxBlock *block = builder->block;
    size_t start = block->dataflow_start, count = block->statements.count - start;
    block->in_dataflow = false;
    if (!count)
        return NULL;
    Node *dataflow = make_node(builder->context, NODE_DATAFLOW, block->statements.items + start, count);
    block->statements.count = start;
    relax_emit(builder, dataflow);
    return dataflow;
}

RelaxBlock *relax_body_open(RelaxBuilder *builder) {
    builder->block = arena_copy(builder->context->arena, &(RelaxBlock){.outer = builder->block}, sizeof(RelaxBlock));
    return builder->block;
}

Node *relax_body_close(RelaxBuilder *builder, Node *result) {
    Node *statements = make_node(builder->context, NODE_SEQUENCE, LIST_ITEMS(&builder->block->statements));
    builder->block = builder->block->outer;
    return MAKE(builder->context, NODE_BODY, statements, result);
}

void relax_body_pause(RelaxBuilder *builder) {
    builder->block = builder->block->outer;
}

void relax_body_resume(RelaxBuilder *builder, RelaxBlock *block) {
    builder->block = block;
}

bool relax_knows(const RelaxBuilder *builder, Node *node) {
    return uses_only(builder->context, node, relax_visible(builder));
}

bool relax_try(RelaxBuilder *builder, void (*work)(void *state), void *state) {
    RelaxBlock *block = builder->block;
    bool has_worked = diagnostics_try(builder->context->diagnostics, work, state);
    builder->block = has_worked ? builder->block : block;
    return has_worked;
}

Node *relax_bind_conditional(RelaxBuilder *builder, const char *name, Node *condition, Node *then, Node *otherwise) {
    Context *context = builder->context;
    Node *type = type_join(context, type_within(context, type_of(context, then), relax_visible(builder)),
                           type_within(context, type_of(context, otherwise), relax_visible(builder)));
    return relax_bind(builder, name, MAKE(context, NODE_CONDITIONAL, type, condition, then, otherwise));
}
