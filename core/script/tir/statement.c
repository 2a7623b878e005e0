/* Python's statements in a PrimFunc. */
#include "core/script/tir/tir.h"

static bool lacks_body(const Node *statement) {
    return (statement->kind == NODE_FOR || statement->kind == NODE_ATTRIBUTE) &&
           !statement->operands[statement->count - 1];
}

Node *tir_gather(Reader *reader, const Body *body) {
    Context *context = reader->context;
    size_t end = body->statements.count;
    Node **items = end ? arena_copy(context->arena, body->statements.items, end * sizeof(Node *)) : NULL;
    for (size_t i = end; i > 0; i--) {
        if (lacks_body(items[i - 1])) {
            items[i - 1] =
                node_with(context, items[i - 1], items[i - 1]->count - 1, make_sequence(context, items + i, end - i));
            end = i;
        }
    }
    return make_sequence(context, items, end);
}

/* A body's statements have been checked as they were emitted. */
static void append(Reader *reader, Node *statement) {
    if (statement->kind != NODE_SEQUENCE) {
        LIST_PUSH(reader->context->arena, &reader->place.body->statements, statement);
        return;
    }
    NODE_FOR_EACH (inner, statement)
        append(reader, *inner);
}

static Node *close_body(Reader *reader) {
    Node *statements = tir_gather(reader, reader->place.body);
    if (reader->place.body->block)
        statements = block_finish(reader, reader->place.body, statements);
    body_close(reader);
    return statements;
}

static Node *read_body(Reader *reader, const Syntax *suite, bool is_loop) {
    Body body;
    body_open(reader, &body, BODY_PLAIN);
    body.in_loop |= is_loop;
    execute_suite(reader, suite);
    return close_body(reader);
}

void tir_evaluate(Reader *reader, Object value) {
    if (!object_is_given(value) || value.kind == OBJECT_STRING || object_is_node(value, NODE_BUFFER))
        return;
    bool is_call =
        object_is_node(value, NODE_CALL) || object_is_node(value, NODE_OPAQUE) || object_is_node(value, NODE_INTRINSIC);
    Node *expression = is_call ? value.node : as_scalar(reader, value);
    if (!node_is_integer(expression, 0))
        body_emit(reader, MAKE(reader->context, NODE_EVALUATE, expression));
}

void tir_return(Reader *reader, Object value) {
    Function *function = reader->place.function;
    if (object_is_given(value) && !function->result)
        function->result = type_of(reader->context, as_scalar(reader, value));
    if (!object_is_given(value) && function->result)
        CONTEXT_FAIL(reader->context, "'%s' must return a value", function->name);
    DataType dtype = node_is(function->result, NODE_PRIM_TYPE) ? function->result->dtype : DTYPE_HANDLE;
    body_emit(reader, MAKE(reader->context, NODE_RETURN, function->result ? as_typed(reader, value, dtype) : NULL));
}

void tir_jump(Reader *reader, NodeKind kind) {
    if (!reader->place.body->in_loop)
        CONTEXT_FAIL(reader->context, "'%s' must stand in a loop", kind == NODE_BREAK ? "break" : "continue");
    body_emit(reader, make_node(reader->context, kind, NULL, 0));
}

/* A message is a string, a list of its parts, or the kind of error and such a list. */
void tir_assert(Reader *reader, Object condition, Object message) {
    Text text = {.arena = reader->context->arena};
    if (message.kind == OBJECT_TUPLE && message.count == 2)
        message = message.items[1];
    message = as_several(reader, object_is_given(message) ? message : object_string("an assertion does not hold"));
    OBJECT_FOR_EACH (part, message) {
        text_append(&text, object_format(reader, *part));
        reader_spend(reader, 1 + text.size / 256);
    }
    body_emit(reader, MAKE(reader->context, NODE_ASSERT, as_condition(reader, condition),
                           make_string(reader->context, text_string(&text))));
}

static void execute_if(Reader *reader, const Syntax *statement) {
    Object test = evaluate(reader, statement->children[0]);
    if (test.kind != OBJECT_NODE && test.kind != OBJECT_LOCAL) {
        execute_branch(reader, statement->children[as_truth(reader, test) ? 1 : 2]);
        return;
    }
    Node *condition = as_condition(reader, test);
    size_check_uses(reader, condition);
    Node *then = read_body(reader, statement->children[1], false);
    Node *otherwise = read_body(reader, statement->children[2], false);
    reader->context->location = statement->location;
    append(reader, make_if(reader->context, condition, then,
                           otherwise->kind == NODE_SEQUENCE && !otherwise->count ? NULL : otherwise));
}

static void execute_while(Reader *reader, const Syntax *statement) {
    Node *condition = as_condition(reader, evaluate(reader, statement->children[0]));
    Node *body = read_body(reader, statement->children[1], true);
    reader->context->location = statement->location;
    body_emit(reader, MAKE(reader->context, NODE_WHILE, condition, body));
}

static Object open_head(Reader *reader, Body *body, BodyRole role, const Syntax *head) {
    body_open(reader, body, role);
    body->syntax = head;
    Object value = evaluate(reader, head);
    body->role = body->role == role ? BODY_PLAIN : body->role;
    return value;
}

/* A loop over a Python sequence. It stops at a trip with errors, which the next would only repeat. */
static void unroll(Reader *reader, const Syntax *target, Object sequence, const Syntax *suite) {
    int errors = reader->context->diagnostics->error_count;
    for (size_t i = 0; i < sequence.count && reader->context->diagnostics->error_count == errors; i++) {
        assign(reader, target, sequence.items[i], NULL);
        append(reader, read_body(reader, suite, false));
    }
}

static void execute_for(Reader *reader, const Syntax *statement) {
    const Syntax *target = statement->children[0], *suite = statement->children[2];
    Body body;
    Object value = open_head(reader, &body, BODY_LOOP_HEAD, statement->children[1]);
    if (body.statements.count || body.has_grid) {
        assign(reader, target, syntax_is_display(target) ? as_several(reader, value) : value, tir_name);
        body.in_loop |= body.statements.count > 0;
        execute_suite(reader, suite);
    } else {
        body.in_loop = false;
        unroll(reader, target, as_sequence(reader, value), suite);
    }
    append(reader, close_body(reader));
}

static void execute_with(Reader *reader, const Syntax *statement, size_t position) {
    const Syntax *items = statement->children[0], *item = items->children[position];
    Body body;
    Object value = open_head(reader, &body, BODY_WITH_HEAD, item->children[1]);
    if (value.kind != OBJECT_NONE && !body.statements.count)
        object_fail(reader, value, "a block, an attribute, a thread or a declaration");
    if (item->children[0])
        assign(reader, item->children[0], value, tir_name);
    reader_descend(reader);
    if (position + 1 < items->count)
        execute_with(reader, statement, position + 1);
    else
        execute_suite(reader, statement->children[1]);
    reader->place.depth--;
    Node *statements = close_body(reader);
    if (body.role == BODY_INIT)
        reader->place.body->block->init = statements;
    else
        append(reader, statements);
}

/* A call that opens a frame gives its variable, which is not to be evaluated. */
static void execute_expression(Reader *reader, const Syntax *expression) {
    Object value = evaluate(reader, expression);
    if (!object_is_node(value, NODE_VARIABLE))
        tir_evaluate(reader, value);
}

void tir_execute(Reader *reader, const Syntax *statement) {
    Syntax *const *parts = statement->children;
    switch (statement->kind) {
    case SYNTAX_EXPRESSION: execute_expression(reader, parts[0]); break;
    case SYNTAX_ASSIGN:
    case SYNTAX_UPDATE: tir_assign(reader, statement); break;
    case SYNTAX_IF: execute_if(reader, statement); break;
    case SYNTAX_FOR: execute_for(reader, statement); break;
    case SYNTAX_WHILE: execute_while(reader, statement); break;
    case SYNTAX_WITH: execute_with(reader, statement, 0); break;
    case SYNTAX_JUMP: tir_jump(reader, statement->token == TOKEN_BREAK ? NODE_BREAK : NODE_CONTINUE); break;
    case SYNTAX_ASSERT: {
        Object condition = evaluate(reader, parts[0]);
        tir_assert(reader, condition, evaluate_optional(reader, parts[1]));
        break;
    }
    case SYNTAX_RETURN:
        if (reader->place.run->definition == reader->place.function->syntax)
            tir_return(reader, evaluate_optional(reader, parts[0]));
        else
            execute_return(reader, statement);
        break;
    default: execute_refuse(reader, statement);
    }
}
