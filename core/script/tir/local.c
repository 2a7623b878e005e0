/* Assignments to names in a PrimFunc. `x = e` was immutable until 2026 and has been mutable since. Here it is a BIND
 * unless the name is assigned again, so that text which means the same in both eras gives one IR. */
#include "core/script/tir/tir.h"

#include <string.h>

typedef struct {
    LIST(Location) places; /* In order. */
    bool anywhere;         /* A nested macro assigns it. */
} Assignments;

static void note_target(Map *names, const Syntax *target, bool in_macro) {
    if (syntax_is_display(target))
        SYNTAX_FOR_EACH (item, target)
            note_target(names, *item, in_macro);
    if (target->kind != SYNTAX_NAME)
        return;
    Assignments *assignments = map_get(names, target->text);
    if (!assignments)
        map_put(names, target->text, assignments = ARENA_NEW(names->arena, Assignments, 1));
    LIST_PUSH(names->arena, &assignments->places, target->location);
    assignments->anywhere |= in_macro;
}

typedef struct {
    Map names;  /* To Assignments. */
    Map macros; /* The definitions that have been followed. */
    Reader *reader;
} LocalSearch;

/* The member of the module that `cls.NAME` may stand for, or ABSENT. */
static Object member_named(const LocalSearch *scan, const Syntax *attribute) {
    const Object *member = map_get(&scan->reader->place.module->members, attribute->text);
    return member ? *member : (Object){0};
}

/* A macro can assign its arguments, and an address lets anything assign. */
static bool may_assign_arguments(const LocalSearch *scan, const Syntax *call, const Syntax *parent) {
    const Syntax *callee = call->children[0];
    if (callee->kind != SYNTAX_ATTRIBUTE)
        return callee->kind == SYNTAX_NAME && parent->kind == SYNTAX_EXPRESSION;
    return member_named(scan, callee).kind == OBJECT_MACRO || !strcmp(callee->text, "address_of");
}

static void note_arguments(Map *names, const Syntax *call, bool in_macro) {
    for (size_t i = 1; i < call->count; i++) {
        const Syntax *argument = call->children[i];
        note_target(names, argument->kind == SYNTAX_KEYWORD ? argument->children[0] : argument, in_macro);
    }
}

static void scan_syntax(LocalSearch *scan, const Syntax *syntax, bool in_macro);

/* A macro that is not hygienic assigns its caller's names. Looking a callee up evaluates the Python that binds it,
 * even for a call that is never reached, so that is done only if the word occurs in a script. */
static void follow_macro(LocalSearch *scan, const Syntax *callee) {
    Reader *reader = scan->reader;
    if (!map_get_string(&reader->context->texts, "hygienic"))
        return;
    Object macro = callee->kind == SYNTAX_NAME ? scope_find(reader, callee->text) : member_named(scan, callee);
    if (macro.kind != OBJECT_MACRO || macro.scope || map_get(&scan->macros, macro.definition))
        return;
    map_put(&scan->macros, macro.definition, scan);
    reader_enter_call(reader);
    scan_syntax(scan, macro.definition->children[DEF_BODY], true);
    reader->place.calls--;
}

static void scan_syntax(LocalSearch *scan, const Syntax *syntax, bool in_macro) {
    if (syntax->kind == SYNTAX_UPDATE)
        note_target(&scan->names, syntax->children[0], in_macro);
    if (syntax->kind == SYNTAX_ASSIGN && !syntax->children[ASSIGN_ANNOTATION])
        for (size_t i = ASSIGN_TARGETS; i < syntax->count; i++)
            note_target(&scan->names, syntax->children[i], in_macro);
    SYNTAX_FOR_EACH (child, syntax) {
        if (syntax_is(*child, SYNTAX_CALL) && may_assign_arguments(scan, *child, syntax)) {
            note_arguments(&scan->names, *child, in_macro);
            follow_macro(scan, (*child)->children[0]);
        }
        /* A chain of comparisons shares its operands. */
        if (*child && ((*child)->kind != SYNTAX_BINARY || (*child)->token != TOKEN_AND))
            scan_syntax(scan, *child, in_macro || syntax->kind == SYNTAX_DEF);
    }
}

/* In the function or macro at hand; NULL if there are none. */
static const Assignments *assignments_to(Reader *reader, const char *name) {
    const Syntax *definition = reader->place.run->definition;
    LocalSearch *scan = map_get(&reader->assignments, definition);
    if (!scan) {
        scan = ARENA_NEW(reader->context->arena, LocalSearch, 1);
        *scan = (LocalSearch){{.arena = reader->context->arena}, {.arena = reader->context->arena}, reader};
        scan_syntax(scan, definition->children[DEF_BODY], false);
        map_put(&reader->assignments, definition, scan);
    }
    return map_get(&scan->names, name);
}

static bool is_assigned_again(Reader *reader, const Syntax *name) {
    const Assignments *assignments = assignments_to(reader, name->text);
    size_t low = 0, high = assignments ? assignments->places.count : 0;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (assignments->places.items[middle] <= name->location)
            low = middle + 1;
        else
            high = middle;
    }
    return assignments && (assignments->anywhere || (low < assignments->places.count &&
                                                     assignments->places.items[low] < reader->place.suite->end));
}

/* The variable or buffer that an expression has just made, as `T.axis.spatial` and `T.local_scalar` do, or NULL. */
static Node *unnamed_in(Object value) {
    if (value.kind != OBJECT_NODE && value.kind != OBJECT_LOCAL)
        return NULL;
    Node *node = value.kind == OBJECT_LOCAL ? value.node->operands[LOAD_BUFFER] : value.node;
    return (node->kind == NODE_VARIABLE || node->kind == NODE_BUFFER) && !node->name ? node : NULL;
}

static void give_name(Reader *reader, const char *name, Object value) {
    Node *node = unnamed_in(value);
    if (node)
        node->name = name;
    if (value.kind == OBJECT_THREAD && !value.thread->name)
        value.thread->name = name;
    for (size_t i = 0; value.kind == OBJECT_TUPLE && i < value.count && i < MAXIMUM_RANK; i++)
        if (unnamed_in(value.items[i]))
            give_name(reader, text_format(reader->context->arena, "%s_%zu", name, i), value.items[i]);
}

Object tir_name(Reader *reader, const Syntax *name, Object value) {
    give_name(reader, name->text, value);
    return value;
}

Node *tir_bind(Reader *reader, const char *name, Node *type, Object value) {
    Context *context = reader->context;
    Node *variable = make_typed_variable(context, name, type ? type : type_of(context, as_scalar(reader, value)));
    body_emit(reader, MAKE(context, NODE_BIND, variable, as_typed(reader, value, variable->dtype)));
    return variable;
}

static Object define_local(Reader *reader, const Syntax *name, Node *type, Object value) {
    if (value.kind && (type->kind == NODE_POINTER_TYPE || !is_assigned_again(reader, name)))
        return object_node(tir_bind(reader, name->text, type, value));
    Object local = tir_local(reader, name->text, type->kind == NODE_POINTER_TYPE ? DTYPE_HANDLE : type->dtype, "local");
    if (value.kind) {
        buffer_store(reader, local, value);
        older_note_local(reader, name, local);
    }
    return local;
}

static bool is_computed(Object value) {
    return object_is_number(value) || value.kind == OBJECT_LOCAL ||
           (value.kind == OBJECT_NODE && node_is_scalar(value.node));
}

static bool holds_one_element(Object buffer) {
    return object_is_node(buffer, NODE_BUFFER) && buffer_shape(buffer.node)->count == 1 &&
           node_is_integer(item_of(buffer_shape(buffer.node), 0), 1);
}

static Object bind_unannotated(Reader *reader, const Syntax *name, Object value) {
    Object existing = scope_find_local(reader, name->text);
    bool computed = is_computed(value) && !unnamed_in(value);
    bool can_be_stored = computed || object_is_node(value, NODE_REGION);
    bool names_storage = existing.kind == OBJECT_LOCAL || holds_one_element(existing);
    if (can_be_stored && names_storage && !older_makes_variable(reader, name, existing)) {
        buffer_store(reader, object_node(buffer_subscript(reader, existing, object_integer(0))), value);
        return existing;
    }
    if (!computed)
        return tir_name(reader, name, value);
    Node *node = as_scalar(reader, value);
    bool is_atom = node->kind == NODE_INTEGER || node->kind == NODE_FLOAT || node->kind == NODE_VARIABLE;
    if (node->kind == NODE_DATA || (is_atom && !is_assigned_again(reader, name)))
        return object_node(node);
    return define_local(reader, name, type_of(reader->context, node), value);
}

static void assign_annotated(Reader *reader, const Syntax *statement, const Syntax *name) {
    Object value =
        statement->children[ASSIGN_VALUE] ? evaluate(reader, statement->children[ASSIGN_VALUE]) : (Object){0};
    if (value.kind && !is_computed(value) && !object_is_node(value, NODE_REGION)) {
        assign(reader, name, value, tir_name);
        return;
    }
    Object annotation = evaluate(reader, statement->children[ASSIGN_ANNOTATION]);
    bool is_let = annotation.kind == OBJECT_LET || path_is(annotation, "T.let");
    if (name->kind != SYNTAX_NAME || (is_let && !value.kind))
        FAIL(reader, name->location, is_let ? "T.let needs a name and a value" : "only a name can be annotated");
    if (is_let)
        value =
            object_node(tir_bind(reader, name->text, annotation.kind == OBJECT_LET ? annotation.node : NULL, value));
    else if (object_is_node(annotation, NODE_BUFFER) && !value.kind)
        value = tir_name(reader, name, annotation);
    else
        value = define_local(reader, name, as_scalar_type(reader, annotation), value);
    scope_define(reader->place.scope, name->text, value);
}

/* In `a, b = b, a` every value is read before any is stored. */
static Object read_now(Reader *reader, const Syntax *targets, Object values) {
    bool stores = false;
    SYNTAX_FOR_EACH (target, targets)
        stores |= (*target)->kind != SYNTAX_NAME || scope_find_local(reader, (*target)->text).kind == OBJECT_LOCAL ||
                  holds_one_element(scope_find_local(reader, (*target)->text));
    if (!stores || !object_is_sequence(values))
        return values;
    ObjectList items = {0};
    OBJECT_FOR_EACH (value, values) {
        bool loads = is_computed(*value) && !object_is_number(*value) && value->node->summary;
        LIST_PUSH(reader->context->arena, &items,
                  loads ? object_node(tir_bind(reader, "value", NULL, *value)) : *value);
    }
    values.items = items.items;
    return values;
}

void tir_assign(Reader *reader, const Syntax *statement) {
    Syntax *const *parts = statement->children;
    if (statement->kind == SYNTAX_UPDATE) {
        Object old = evaluate(reader, parts[0]);
        Object result = operate_binary(reader, statement->token, old, evaluate(reader, parts[1]));
        if (parts[0]->kind == SYNTAX_SUBSCRIPT)
            buffer_store(reader, old, result);
        else
            assign(reader, parts[0], result, bind_unannotated);
    } else if (statement->count > ASSIGN_TARGETS + 1) {
        FAIL(reader, statement->location, "assign to one target at a time");
    } else if (parts[ASSIGN_ANNOTATION]) {
        assign_annotated(reader, statement, parts[ASSIGN_TARGETS]);
    } else {
        Object value = evaluate(reader, parts[ASSIGN_VALUE]);
        assign(reader, parts[ASSIGN_TARGETS],
               syntax_is_display(parts[ASSIGN_TARGETS]) ? read_now(reader, parts[ASSIGN_TARGETS], value) : value,
               bind_unannotated);
    }
}
