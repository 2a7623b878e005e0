/* The `T.` calls that are statements. A loop or an attribute is emitted without its body; see `tir_gather`. */
#include "core/ir/notation.h"
#include "core/script/tir/tir.h"

#include <string.h>

enum { GIVEN_START, GIVEN_STOP, GIVEN_STEP, GIVEN_ANNOTATIONS, GIVEN_UNROLL, GIVEN_DTYPE };
#define LOOP_PARAMETERS "start | stop step annotations unroll dtype"

static Node *open_loop(Reader *reader, LoopKind kind, Node *variable, Node *range, Node *step, const char *thread,
                       Node *annotations) {
    Context *context = reader->context;
    variable = variable ? variable : make_variable(context, NULL, range->operands[RANGE_START]->dtype);
    Node *parts[FOR_OPERANDS] = {
        [FOR_VARIABLE] = variable,
        [FOR_START] = CAST(variable->dtype, range->operands[RANGE_START]),
        [FOR_EXTENT] = CAST(variable->dtype, range->operands[RANGE_EXTENT]),
        [FOR_STEP] = step && !node_is_integer(step, 1) ? CAST(variable->dtype, step) : NULL,
        [FOR_THREAD] = thread ? make_string(context, thread) : NULL,
        [FOR_ANNOTATIONS] = annotations,
    };
    map_put(&reader->domains, variable, range);
    body_emit(reader, node_create(context, NODE_FOR, DTYPE_VOID, INTEGER_VALUE(kind), parts, FOR_OPERANDS));
    return variable;
}

static void require_tir(ScriptCall *call) {
    body_require(call->reader, DIALECT_TIR, call->path->name);
}

static void require_loop_head(ScriptCall *call) {
    require_tir(call);
    if (call->reader->place.body->role != BODY_LOOP_HEAD)
        CALL_FAIL(call, "%s must stand at the head of a 'for' loop", call->path->name);
}

static Node *loop_range(Reader *reader, Object start, Object stop) {
    return object_is_given(stop) ? range_between(reader, start, stop) : range_between(reader, object_integer(0), start);
}

static Node *typed_variable(ScriptCall *call, Object dtype) {
    if (!object_is_given(dtype))
        return NULL;
    if (!dtype_is_integer(as_dtype(call->reader, dtype)) || as_dtype(call->reader, dtype).lanes != 1)
        object_fail(call->reader, dtype, "an integer dtype");
    return make_variable(call->context, NULL, as_dtype(call->reader, dtype));
}

static Object call_loop(ScriptCall *call) {
    Reader *reader = call->reader;
    const Object *given = call->arguments, unroll = given[GIVEN_UNROLL];
    require_loop_head(call);
    Node *step = object_is_given(given[GIVEN_STEP]) ? as_index(reader, given[GIVEN_STEP]) : NULL;
    if (node_is(step, NODE_INTEGER) && step->value.integer <= 0)
        FAIL(reader, given[GIVEN_STEP].location, "the step of a loop must be positive");
    Node *annotations = as_entries(reader, NULL, given[GIVEN_ANNOTATIONS]);
    if (object_is_given(unroll))
        annotations = as_truth(reader, unroll)
                          ? make_entry(call->context, annotations, "pragma_unroll", as_data(reader, unroll))
                          : make_entry(call->context, annotations, "disable_unroll", make_bool(call->context, true));
    Node *range = loop_range(reader, given[GIVEN_START], given[GIVEN_STOP]);
    return object_node(
        open_loop(reader, call->variant, typed_variable(call, given[GIVEN_DTYPE]), range, step, NULL, annotations));
}

Object tir_range(ScriptCall *call) {
    call->variant = LOOP_SERIAL;
    return call_loop(call);
}

static Object call_thread_binding(ScriptCall *call) {
    Reader *reader = call->reader;
    Object stop = call->arguments[1], thread = call->arguments[2];
    require_loop_head(call);
    if (!object_is_given(thread) && stop.kind != OBJECT_STRING)
        CALL_FAIL(call, "T.thread_binding needs the argument 'thread'");
    Node *range = loop_range(reader, call->arguments[0], object_is_given(thread) ? stop : NONE_OBJECT);
    const char *tag = as_text(reader, object_is_given(thread) ? thread : stop);
    return object_node(
        open_loop(reader, LOOP_THREAD, NULL, range, NULL, tag, as_entries(reader, NULL, call->arguments[3])));
}

static Object call_grid(ScriptCall *call) {
    Reader *reader = call->reader;
    Object dtype = call_keyword(call, "dtype");
    require_loop_head(call);
    if (call->keyword_count != (dtype.kind ? 1 : 0))
        CALL_FAIL(call, "T.grid takes only extents and a dtype");
    reader->place.body->has_grid = true;
    ObjectList variables = {0};
    OBJECT_FOR_EACH (extent, call->rest) {
        bool is_pair = extent->kind == OBJECT_TUPLE && extent->count == 2;
        Object stop = is_pair ? operate_binary(reader, TOKEN_PLUS, extent->items[0], extent->items[1]) : NONE_OBJECT;
        Node *variable = typed_variable(call, dtype);
        variable = open_loop(reader, LOOP_SERIAL, variable,
                             loop_range(reader, is_pair ? extent->items[0] : *extent, stop), NULL, NULL, NULL);
        LIST_PUSH(call->context->arena, &variables, object_node(variable));
    }
    return variables.count == 1 ? variables.items[0] : object_of_items(OBJECT_TUPLE, &variables);
}

static Object call_env_thread(ScriptCall *call) {
    Thread thread = {.tag = as_text(call->reader, call->arguments[0])};
    return (Object){.kind = OBJECT_THREAD, .thread = arena_copy(call->context->arena, &thread, sizeof thread)};
}

/* Once it is launched, a thread's name gives its variable. */
static Thread *as_thread(Reader *reader, Object object) {
    for (const Body *body = reader->place.body; body && object.kind == OBJECT_NODE; body = body->outer)
        LIST_FOR_EACH (launch, &body->launches)
            if (launch->thread->variable == object.node)
                return launch->thread;
    if (object.kind != OBJECT_THREAD)
        object_fail(reader, object, "a thread, or its name");
    return object.thread;
}

static Object launch(ScriptCall *call, Object which, Object extent) {
    Reader *reader = call->reader;
    Thread *thread = which.kind == OBJECT_STRING ? &(Thread){.tag = which.text} : as_thread(reader, which);
    Node *variable =
        open_loop(reader, LOOP_LAUNCH, NULL, loop_range(reader, extent, NONE_OBJECT), NULL, thread->tag, NULL);
    variable->name = thread->name;
    if (which.kind != OBJECT_STRING) {
        LIST_PUSH(call->context->arena, &reader->place.body->launches, (Launch){thread, thread->variable});
        thread->variable = variable;
    }
    return object_node(variable);
}

static Object call_launch_thread(ScriptCall *call) {
    require_tir(call);
    return launch(call, call->arguments[0], call->arguments[1]);
}

static void open_attribute(ScriptCall *call, Object subject, Object key, Object value) {
    Reader *reader = call->reader;
    const char *name = respell_prefix(call->context->arena, as_text(reader, key));
    Node *about =
        subject.kind == OBJECT_THREAD ? make_string(call->context, subject.thread->tag) : as_data(reader, subject);
    Node *content = object_is_number(value)     ? as_scalar(reader, value)
                    : value.kind == OBJECT_NODE ? value.node
                                                : as_data(reader, value);
    if (!content)
        CALL_FAIL(call, "an attribute needs a value");
    NodeValue text = {.text = context_intern_string(call->context, name)};
    body_emit(reader, node_create(call->context, NODE_ATTRIBUTE, DTYPE_VOID, text,
                                  NODES(node_is_integer(about, 0) ? NULL : about, content, NULL)));
}

/* `T.attr(T.iter_var(v, ..., tag), "thread_extent", n)` is the long way to launch a thread. */
static bool launches_iter_var(ScriptCall *call) {
    Reader *reader = call->reader;
    Node *subject = object_is_opaque(call->arguments[0], "iter_var") ? call->arguments[0].node : NULL;
    if (!subject || subject->count != 4)
        return false;
    Node *variable = argument_of(subject, 0), *tag = argument_of(subject, 3);
    bool is_thread =
        node_is(tag, NODE_STRING) && node_is(variable, NODE_VARIABLE) && dtype_equal(variable->dtype, DTYPE_INT(32));
    if (!is_thread || !size_bind(reader, variable, reader->place.body))
        return false;
    Node *range = loop_range(reader, call->arguments[2], NONE_OBJECT);
    open_loop(reader, LOOP_LAUNCH, variable, range, NULL, tag->value.text, NULL);
    return true;
}

static Object call_attr(ScriptCall *call) {
    const Object *given = call->arguments;
    require_tir(call);
    if (given[0].kind == OBJECT_DICTIONARY && !given[1].kind) {
        for (size_t i = 0; i < given[0].count; i += 2)
            open_attribute(call, NONE_OBJECT, given[0].items[i], given[0].items[i + 1]);
        return NONE_OBJECT;
    }
    const char *key = as_text(call->reader, given[1]);
    bool launches = !strcmp(key, "thread_extent") || !strcmp(key, "virtual_thread");
    if (launches && given[0].kind == OBJECT_THREAD)
        launch(call, given[0], given[2]);
    else if (!launches || !launches_iter_var(call))
        open_attribute(call, given[0], given[1], given[2]);
    return NONE_OBJECT;
}

static Object call_bind(ScriptCall *call) {
    Reader *reader = call->reader;
    Object value = call->arguments[0], type = call->arguments[1], declared = call->arguments[2];
    require_tir(call);
    if (!object_is_given(declared))
        return object_node(tir_bind(reader, NULL, object_is_given(type) ? as_scalar_type(reader, type) : NULL, value));
    Node *variable = as_scalar(reader, declared), *bound = as_typed(reader, value, variable->dtype);
    size_check_uses(reader, bound);
    if (!size_bind(reader, variable, reader->place.body))
        object_fail(reader, declared, "a variable that is only declared");
    body_emit(reader, MAKE(call->context, NODE_BIND, variable, bound));
    return declared;
}

static Object call_statement(ScriptCall *call) {
    require_tir(call);
    switch (call->variant) {
    case NODE_EVALUATE: tir_evaluate(call->reader, call->arguments[0]); break;
    case NODE_RETURN: tir_return(call->reader, call->arguments[0]); break;
    case NODE_ASSERT: tir_assert(call->reader, call->arguments[0], call->arguments[1]); break;
    default: tir_jump(call->reader, call->variant); break;
    }
    return NONE_OBJECT;
}

static Object call_static_assert(ScriptCall *call) {
    if (!as_truth(call->reader, call->arguments[0]))
        CALL_FAIL(call, "this assertion does not hold");
    return NONE_OBJECT;
}

/* It says nothing about what is computed. */
static Object call_hint(ScriptCall *call) {
    require_tir(call);
    return NONE_OBJECT;
}

const Builtin STATEMENT_BUILTINS[] = {
    {"T.serial", LOOP_PARAMETERS, call_loop, LOOP_SERIAL},
    {"T.parallel", LOOP_PARAMETERS, call_loop, LOOP_PARALLEL},
    {"T.vectorized", LOOP_PARAMETERS, call_loop, LOOP_VECTORIZED},
    {"T.unroll", LOOP_PARAMETERS, call_loop, LOOP_UNROLLED},
    {"T.thread_binding", "start | stop thread annotations", call_thread_binding, 0},
    {"T.grid", "* **", call_grid, 0},
    {"T.env_thread", "thread_tag | dtype", call_env_thread, 0},
    {"T.launch_thread", "thread extent", call_launch_thread, 0},
    {"T.attr", "node | attr_key value", call_attr, 0},
    {"T.bind", "value | type_annotation var", call_bind, 0},
    {"T.evaluate", "value", call_statement, NODE_EVALUATE},
    {"T.ret", "| value dtype", call_statement, NODE_RETURN},
    {"T.Assert", "condition message | error_kind", call_statement, NODE_ASSERT},
    {"T.break_loop", "", call_statement, NODE_BREAK},
    {"T.continue_loop", "", call_statement, NODE_CONTINUE},
    {"T.static_assert", "x | message", call_static_assert, 0},
    {"T.hint", "* **", call_hint, 0},
    {"T.preflattened_buffer", "* **", call_hint, 0},
    {0},
};
