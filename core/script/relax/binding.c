/* Python's statements in a Relax function: bindings, dataflow blocks and branches. */
#include "core/ir/walk.h"
#include "core/operators/operator.h"
#include "core/script/relax/relax.h"
#include "core/script/tir/tir.h"

#include <string.h>

/* The builder, ready for a binding of that value with that type. */
static RelaxBuilder *builder_for_binding(Reader *reader, Node *value, const Node *type) {
    body_require(reader, DIALECT_RELAX, "this");
    reader_spend(reader, 1);
    reader_spend_on_type(reader, type);
    size_check_uses(reader, value);
    return reader->place.function->builder;
}

static bool is_literal(const Node *value) {
    if (value->kind == NODE_TUPLE)
        return value->count && !value->variables && node_is_scalar(item_of(value, 0));
    return node_is_in(value, KINDS_LITERAL) || relax_is_null(value);
}

Node *bind_value(Reader *reader, const char *name, Node *value) {
    RelaxBuilder *builder = builder_for_binding(reader, value, type_of(reader->context, value));
    Node *replaced = relax_bind_replaced(reader, name, value);
    if (replaced)
        return replaced;
    Node *variable = relax_bind(builder, name, value);
    if (is_literal(value))
        map_put(&reader->literals, variable, value);
    return variable;
}

Node *bind_match(Reader *reader, const char *name, Node *value, Node *type) {
    Node *variable = relax_match_cast(builder_for_binding(reader, value, type), name, value, type);
    size_check_uses(reader, type);
    return variable;
}

/* As in TVM, a number becomes a tensor and a tuple a value, but a list and any other Python object stay as they are. */
static bool is_bindable(Object value) {
    for (size_t i = 0; value.kind == OBJECT_TUPLE && i < value.count; i++)
        if (value.items[i].kind <= OBJECT_NONE ||
            (value.items[i].kind == OBJECT_NODE && node_is_type(value.items[i].node)))
            return false;
    return object_is_number(value) || value.kind == OBJECT_TUPLE || relax_is_value(value) || relax_is_primitive(value);
}

static Node *value_to_bind(Reader *reader, Object value, const Node *annotation) {
    if (!object_is_number(value))
        return as_value(reader, value);
    return node_is(annotation, NODE_PRIM_TYPE) ? scalar_literal(reader, value, annotation->dtype)
                                               : as_constant(reader, value, DTYPE_VOID);
}

static Object bind_plain(Reader *reader, const Syntax *name, Object value) {
    /* TVM's lowering of views leaves this binding behind. It is made only if it is used. */
    if (value.kind == OBJECT_NODE && relax_is_null(value.node) && !strcmp(name->text, "_"))
        return value;
    if (value.kind == OBJECT_MATCH_CAST)
        return object_node(bind_match(reader, name->text, value.items[0].node, value.items[1].node));
    return is_bindable(value) ? object_node(bind_value(reader, name->text, value_to_bind(reader, value, NULL))) : value;
}

/* TVM miscounts an `arange` that runs backward, and prints that count, though it computes the right values. */
static bool is_miscounted(Context *context, const Node *value) {
    const Operator *row = operator_of(context, value);
    const Node *step = row && !strcmp(row->name, "arange") ? operator_argument(context, value, "step") : NULL;
    return node_is(step, NODE_INTEGER) && step->value.integer < 0;
}

/* What an annotation says beyond the inferred type is checked when the function runs. */
static Node *bind_annotated(Reader *reader, const char *name, Object value, Object annotation) {
    Context *context = reader->context;
    body_require(reader, DIALECT_RELAX, "this");
    Node *stated = as_type(reader, annotation);
    Node *node = value.kind == OBJECT_MATCH_CAST ? bind_match(reader, name, value.items[0].node, value.items[1].node)
                                                 : value_to_bind(reader, value, stated);
    Node *inferred = type_of(context, node);
    if (!type_agrees(reader->context, inferred, stated)) {
        reader->place.function->misprinted |= is_miscounted(context, node);
        if (!reader->place.function->misprinted)
            FAIL(reader, annotation.location, "'%s' is annotated as %s, but its value is %s", name,
                 node_text(context, stated), node_text(context, inferred));
        stated = inferred;
    }
    Node *refined =
        type_refine(reader->context, inferred, stated, relax_visible(reader->place.function->builder), false);
    if (refined != inferred) {
        Node *replaced = relax_bind_replaced(reader, name, node);
        return bind_match(reader, name, replaced ? replaced : as_atom(reader, object_node(node)), refined);
    }
    return value.kind == OBJECT_MATCH_CAST ? node : bind_value(reader, name, node);
}

/* In `a, b = f(x), g(x)` each call is bound to its own name. */
static Object evaluate_assigned(Reader *reader, const Syntax *target, const Syntax *value) {
    if (!syntax_is_display(target) || !syntax_is_display(value) || target->count != value->count)
        return evaluate(reader, value);
    ObjectList items = {0};
    SYNTAX_FOR_EACH (item, value)
        LIST_PUSH(reader->context->arena, &items, evaluate(reader, *item));
    return object_of_items(OBJECT_TUPLE, &items);
}

static void execute_assign(Reader *reader, const Syntax *statement) {
    Syntax *const *parts = statement->children;
    const Syntax *target = parts[ASSIGN_TARGETS];
    if (!parts[ASSIGN_VALUE] || statement->count > ASSIGN_TARGETS + 1)
        FAIL(reader, statement->location, "a binding has one target and one value");
    Object value = evaluate_assigned(reader, target, parts[ASSIGN_VALUE]);
    bool declares = object_is_node(value, NODE_VARIABLE) && !value.node->name;
    if (!parts[ASSIGN_ANNOTATION] || target->kind != SYNTAX_NAME || declares || !is_bindable(value)) {
        assign(reader, target, value, bind_plain);
        return;
    }
    Node *variable = bind_annotated(reader, target->text, value, evaluate(reader, parts[ASSIGN_ANNOTATION]));
    scope_define(reader->place.scope, target->text, object_node(variable));
}

static void execute_expression(Reader *reader, const Syntax *expression) {
    Object value = evaluate(reader, expression);
    if (!object_is_given(value))
        return;
    Node *node = as_value(reader, value), *type = type_of(reader->context, node);
    bool may_give_nothing = type->kind == NODE_ANY_TYPE || (type->kind == NODE_TUPLE_TYPE && !type->count);
    if (value.kind != OBJECT_MATCH_CAST && !may_give_nothing)
        FAIL(reader, expression->location, "this gives %s, which must be bound to a name",
             node_text(reader->context, type));
    if (node->kind != NODE_VARIABLE)
        bind_value(reader, "_", node);
}

static void execute_dataflow(Reader *reader, const Syntax *statement) {
    Context *context = reader->context;
    const Syntax *items = statement->children[0], *head = items->children[0]->children[1];
    Object callee = evaluate(reader, head->kind == SYNTAX_CALL ? head->children[0] : head);
    if (!path_is(callee, "R.dataflow") || head->count != 1 || items->count != 1 || items->children[0]->children[0])
        object_fail(reader, callee, "'with R.dataflow():'");
    if (reader->place.body->role == BODY_DATAFLOW)
        FAIL(reader, statement->location, "dataflow blocks cannot be nested");
    int errors = context->diagnostics->error_count;
    Body body;
    body_open(reader, &body, BODY_DATAFLOW);
    relax_dataflow_open(reader->place.function->builder);
    execute_suite(reader, statement->children[1]);
    context->location = statement->location;
    Node *block = relax_dataflow_close(reader->place.function->builder);
    body_close(reader);
    if (context->diagnostics->error_count > errors || (reader->place.function->faulty && !body.outputs.count))
        reader_stop(reader);
    LIST_FOR_EACH (output, &body.outputs)
        scope_define(reader->place.scope, (*output)->name, object_node(*output));
    if (block)
        LIST_PUSH(context->arena, &reader->place.function->closed, block);
}

static Object call_output(ScriptCall *call) {
    Body *body = call->reader->place.body;
    if (!body || body->role != BODY_DATAFLOW)
        CALL_FAIL(call, "R.output must stand in a dataflow block");
    OBJECT_FOR_EACH (output, call->rest) {
        if (!object_is_node(*output, NODE_VARIABLE) || !output->node->name)
            object_fail(call->reader, *output, "a variable");
        output->node->value.integer = 0;
        LIST_PUSH(call->context->arena, &body->outputs, output->node);
    }
    return NONE_OBJECT;
}

static Object call_dataflow(ScriptCall *call) {
    CALL_FAIL(call, "R.dataflow must stand in a 'with' statement of a Relax function");
}

static Object call_emit(ScriptCall *call) {
    Reader *reader = call->reader;
    if (object_is_given(call->arguments[1]))
        return object_node(bind_annotated(reader, "gv", call->arguments[0], call->arguments[1]));
    return object_node(as_atom(reader, call->arguments[0]));
}

const Builtin BINDING_BUILTINS[] = {
    {"R.dataflow", "", call_dataflow, 0},
    {"R.output", "*", call_output, 0},
    {"R.emit", "value | annotate_ty", call_emit, 0},
    {0},
};

typedef struct {
    const char *name; /* That it ends by binding. */
    Node *body;
} NamedBranch;

static bool is_atom(const Node *value) {
    return value->kind != NODE_APPLY && value->kind != NODE_FIELD && value->kind != NODE_CONDITIONAL &&
           value->kind != NODE_FUNCTION;
}

static NamedBranch read_branch(Reader *reader, const Syntax *suite) {
    Context *context = reader->context;
    Body body;
    body_open(reader, &body, BODY_PLAIN);
    relax_body_open(reader->place.function->builder);
    execute_suite(reader, suite);
    Node *statements = relax_body_close(reader->place.function->builder, NULL)->operands[BODY_STATEMENTS];
    body_close(reader);
    if (reader->place.function->faulty)
        reader_stop(reader);
    Node *last = statements->count ? item_of(statements, -1) : NULL;
    Node *binding = node_is(last, NODE_DATAFLOW) ? last->operands[last->count - 1] : last;
    if (!binding || binding->kind == NODE_ASSERT ||
        binding->operands[BIND_VARIABLE]->value.integer & VARIABLE_IN_DATAFLOW)
        FAIL(reader, suite->children[suite->count - 1]->location,
             "a branch must end by binding the name of its result");
    Node *variable = binding->operands[BIND_VARIABLE], *value = binding->operands[BIND_VALUE];
    /* A last binding that only renames a value is dropped. */
    bool is_alias = last->kind == NODE_BIND && is_atom(value);
    statements = node_rebuild(context, statements, statements->operands, statements->count - is_alias);
    LIST_PUSH(context->arena, &reader->place.function->closed, statements);
    return (NamedBranch){variable->name, MAKE(context, NODE_BODY, statements, is_alias ? value : variable)};
}

static Node *as_test(Reader *reader, Object test) {
    Node *condition = as_atom(reader, test), *type = type_of(reader->context, condition);
    if (type->kind == NODE_PRIM_TYPE)
        return as_condition(reader, object_node(condition));
    Node *shape = type_shape(type), *size = shape ? make_product(reader->context, shape) : NULL;
    bool is_one_element = type->kind == NODE_TENSOR_TYPE && (!size || node_is_integer(size, 1));
    bool has_fitting_dtype = !dtype_is_float(type->dtype) || reader->request->inspecting;
    if (type->kind != NODE_ANY_TYPE && !(is_one_element && has_fitting_dtype))
        object_fail(reader, test, "a bool or an integer, as a scalar or a tensor of one element");
    return condition;
}

static void execute_if(Reader *reader, const Syntax *statement) {
    Context *context = reader->context;
    Object test = evaluate_operand(reader, statement->children[0]);
    if (test.kind != OBJECT_NODE) {
        execute_branch(reader, statement->children[as_truth(reader, test) ? 1 : 2]);
        return;
    }
    if (reader->place.body->role == BODY_DATAFLOW)
        FAIL(reader, statement->location, "'if' cannot stand in a dataflow block");
    if (!statement->children[2])
        FAIL(reader, statement->location, "an 'if' in Relax needs an 'else'");
    Node *condition = as_test(reader, test);
    size_check_uses(reader, condition);
    NamedBranch then = read_branch(reader, statement->children[1]),
                otherwise = read_branch(reader, statement->children[2]);
    context->location = statement->location;
    if (strcmp(then.name, otherwise.name))
        FAIL(reader, statement->location, "both branches must end by binding one name, but they bind '%s' and '%s'",
             then.name, otherwise.name);
    Node *choice =
        relax_bind_conditional(reader->place.function->builder, then.name, condition, then.body, otherwise.body);
    scope_define(reader->place.scope, then.name, object_node(choice));
}

/* What a dataflow block returns is its output. */
static void execute_relax_return(Reader *reader, const Syntax *statement) {
    Body *body = reader->place.body;
    Run *run = reader->place.run;
    if (body->role != BODY_DATAFLOW || body->outer != run->body) {
        execute_return(reader, statement);
        return;
    }
    run->result = object_node(as_atom(reader, statement->children[0] ? evaluate(reader, statement->children[0])
                                                                     : (Object){.kind = OBJECT_TUPLE}));
    run->returned = true;
    NodeList variables = node_collect(reader->context, run->result.node, NODE_VARIABLE);
    LIST_FOR_EACH (variable, &variables)
        (*variable)->value.integer = 0;
}

static void execute_assert(Reader *reader, const Syntax *statement) {
    if (reader->place.body->role == BODY_DATAFLOW)
        execute_refuse(reader, statement);
    Object condition = object_node(as_atom(reader, evaluate(reader, statement->children[0])));
    tir_assert(reader, condition, evaluate_optional(reader, statement->children[1]));
}

static void execute_update(Reader *reader, const Syntax *statement) {
    Object old = evaluate(reader, statement->children[0]), operand = evaluate_operand(reader, statement->children[1]);
    assign(reader, statement->children[0], operate_binary(reader, statement->token, old, operand), bind_plain);
}

void relax_execute(Reader *reader, const Syntax *statement) {
    switch (statement->kind) {
    case SYNTAX_ASSIGN: execute_assign(reader, statement); break;
    case SYNTAX_EXPRESSION: execute_expression(reader, statement->children[0]); break;
    case SYNTAX_WITH: execute_dataflow(reader, statement); break;
    case SYNTAX_IF: execute_if(reader, statement); break;
    case SYNTAX_RETURN: execute_relax_return(reader, statement); break;
    case SYNTAX_ASSERT: execute_assert(reader, statement); break;
    case SYNTAX_UPDATE: execute_update(reader, statement); break;
    default: execute_refuse(reader, statement);
    }
}

const char *relax_why_hidden(Reader *reader, const char *name) {
    LIST_FOR_EACH (block, &reader->place.function->closed)
        NODE_FOR_EACH (binding, *block)
            if ((*binding)->kind != NODE_DATAFLOW && (*binding)->operands[BIND_VARIABLE]->name == name)
                return (*block)->kind == NODE_DATAFLOW ? "name it in the R.output of its dataflow block"
                                                       : "it is bound inside a branch, and is not that branch's result";
    return NULL;
}
