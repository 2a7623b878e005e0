/* Evaluates expressions, within the limits on depth and work. */
#include "core/script/relax/relax.h"
#include "core/script/tir/tir.h"

#include <string.h>

typedef struct {
    Reader *reader;
    void (*work)(Reader *reader, void *state);
    void *state;
    bool finished;
} Attempt;

static void run_attempt(void *state) {
    Attempt *attempt = state;
    attempt->work(attempt->reader, attempt->state);
    attempt->finished = true;
}

bool reader_attempt(Reader *reader, void (*work)(Reader *reader, void *state), void *state) {
    Place place = reader->place;
    Context *context = reader->context;
    Location location = context->location;
    Attempt attempt = {reader, work, state, false};
    diagnostics_protect(context->diagnostics, run_attempt, &attempt);
    reader->place = place;
    context->location = location;
    return attempt.finished;
}

void reader_stop(Reader *reader) {
    diagnostics_stop(reader->context->diagnostics);
}

void reader_carry_on(Reader *reader) {
    if (reader->context->diagnostics->error_count - reader->earlier_errors >= MAXIMUM_ERRORS || reader->steps_left < 0)
        reader_stop(reader);
}

void reader_spend(Reader *reader, size_t steps) {
    reader->steps_left -= (int64_t)(steps < INT32_MAX ? steps : INT32_MAX);
    if (reader->steps_left < 0)
        CONTEXT_FAIL(reader->context, "expanding macros, loops and lists takes more than %d steps",
                     MAXIMUM_EXPANSION_STEPS);
}

void reader_spend_on_tree(Reader *reader, const Node *node) {
    if (!node || node->depth < 8 || !node_kind_is_shared(node->kind) || node_is_type(node))
        return;
    reader_spend(reader, 4);
    NODE_FOR_EACH (operand, node)
        reader_spend_on_tree(reader, *operand);
}

void reader_descend(Reader *reader) {
    if (++reader->place.depth > MAXIMUM_EVALUATION_DEPTH)
        CONTEXT_FAIL(reader->context, "this is nested more than %d levels deep", MAXIMUM_EVALUATION_DEPTH);
}

void reader_enter_call(Reader *reader) {
    if (++reader->place.calls > MAXIMUM_CALL_DEPTH)
        CONTEXT_FAIL(reader->context, "macros, Python functions and constants are nested more than %d deep",
                     MAXIMUM_CALL_DEPTH);
}

static Object evaluate_display(Reader *reader, const Syntax *display) {
    Arena *arena = reader->context->arena;
    ObjectList items = {ARENA_NEW(arena, Object, display->count), 0, display->count};
    SYNTAX_FOR_EACH (child, display) {
        if ((*child)->kind != SYNTAX_STAR) {
            LIST_PUSH(arena, &items, evaluate_operand(reader, *child));
            continue;
        }
        Object spread = as_sequence(reader, evaluate_operand(reader, (*child)->children[0]));
        reader_spend(reader, spread.count);
        OBJECT_FOR_EACH (item, spread)
            LIST_PUSH(arena, &items, *item);
    }
    return (Object){
        .kind = display->kind == SYNTAX_TUPLE ? OBJECT_TUPLE : OBJECT_LIST, .items = items.items, .count = items.count};
}

static void append_entries(Reader *reader, const Syntax *dictionary, ObjectList *items) {
    Arena *arena = reader->context->arena;
    for (size_t i = 0; i < dictionary->count; i += 2) {
        if (dictionary->children[i + 1]) {
            LIST_PUSH(arena, items, evaluate_operand(reader, dictionary->children[i]));
            LIST_PUSH(arena, items, evaluate_operand(reader, dictionary->children[i + 1]));
            continue;
        }
        Object spread = evaluate(reader, dictionary->children[i]->children[0]);
        if (spread.kind != OBJECT_DICTIONARY)
            object_fail(reader, spread, "a dictionary");
        reader_spend(reader, spread.count);
        OBJECT_FOR_EACH (item, spread)
            LIST_PUSH(arena, items, *item);
    }
}

static void comprehend(Reader *reader, const Syntax *comprehension, size_t position, ObjectList *items) {
    const Syntax *element = comprehension->children[0];
    const Syntax *clause = position < comprehension->count ? comprehension->children[position] : NULL;
    reader_descend(reader);
    if (!clause && comprehension->token == TOKEN_COLON) {
        append_entries(reader, element, items);
    } else if (!clause) {
        LIST_PUSH(reader->context->arena, items, evaluate_operand(reader, element));
    } else if (clause->kind == SYNTAX_CLAUSE) {
        Object sequence = as_sequence(reader, evaluate_operand(reader, clause->children[1]));
        OBJECT_FOR_EACH (item, sequence) {
            assign(reader, clause->children[0], *item, NULL);
            comprehend(reader, comprehension, position + 1, items);
        }
    } else if (as_truth(reader, evaluate(reader, clause))) {
        comprehend(reader, comprehension, position + 1, items);
    }
    reader->place.depth--;
}

static Object evaluate_collection(Reader *reader, const Syntax *syntax) {
    ObjectList items = {0};
    if (syntax->kind == SYNTAX_DICTIONARY) {
        append_entries(reader, syntax, &items);
    } else {
        scope_open(reader, reader->place.scope);
        comprehend(reader, syntax, 1, &items);
        scope_close(reader);
    }
    bool is_dictionary = syntax->kind == SYNTAX_DICTIONARY || syntax->token == TOKEN_COLON;
    return (Object){
        .kind = is_dictionary ? OBJECT_DICTIONARY : OBJECT_LIST, .items = items.items, .count = items.count};
}

static Object evaluate_slice(Reader *reader, const Syntax *slice) {
    Object parts[3];
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        parts[i] = slice->children[i] ? evaluate(reader, slice->children[i]) : NONE_OBJECT;
    return object_sequence(reader, OBJECT_SLICE, parts, COUNT_OF(parts));
}

static Object method_of(Reader *reader, Object object, const char *type, const char *name) {
    Object method = path_member(reader, path_object(reader, type).path, name);
    if (!method.path->builtin.call)
        CONTEXT_FAIL(reader->context, "%s has no attribute '%s'", object_describe(reader, object), name);
    return object_sequence(reader, OBJECT_METHOD, OBJECTS(method, object));
}

static Object node_attribute(Reader *reader, Object object, const char *name) {
    if (object.node->kind == NODE_BUFFER) {
        Object field = buffer_attribute(reader, object.node, name);
        return field.kind ? field : method_of(reader, object, "T.Buffer", name);
    }
    Object field = type_attribute(reader, relax_settle(reader, object).node, name);
    return field.kind ? field : method_of(reader, object, object.kind == OBJECT_ARRAY ? "np.ndarray" : "T.Expr", name);
}

/* A dtype is a string that also has the fields of DLPack's. */
static Object dtype_attribute(const char *text, const char *name) {
    DataType dtype;
    if (!dtype_parse(text, &dtype))
        return (Object){0};
    return !strcmp(name, "bits")        ? object_integer(dtype.bits)
           : !strcmp(name, "lanes")     ? object_integer(dtype.lanes)
           : !strcmp(name, "type_code") ? object_integer(dtype.code)
                                        : (Object){0};
}

Object object_attribute(Reader *reader, Object object, const char *name) {
    Object member = {0};
    switch (object.kind) {
    case OBJECT_PATH: return path_member(reader, object.path, name);
    case OBJECT_MODULE: return module_member(reader, object.module, name);
    case OBJECT_NODE:
    case OBJECT_LOCAL:
    case OBJECT_ARRAY: return node_attribute(reader, object, name);
    case OBJECT_STRING: member = dtype_attribute(object.text, name); break;
    case OBJECT_CLASS: member = scope_member(reader, object.scope, name); break;
    /* Records, such as `np.iinfo` gives, are dictionaries whose keys start with a dot. */
    case OBJECT_DICTIONARY:
        member = object_lookup(reader, object, object_string(text_format(reader->context->arena, ".%s", name)));
        break;
    default: break;
    }
    return member.kind ? member
                       : method_of(reader, object,
                                   object.kind == OBJECT_DICTIONARY ? "dict"
                                   : object.kind == OBJECT_STRING   ? "str"
                                                                    : "object",
                                   name);
}

static bool is_symbolic(Object object) {
    return object.kind == OBJECT_LOCAL || (object.kind == OBJECT_NODE && object.node->kind != NODE_INTEGER);
}

static Object evaluate_binary(Reader *reader, const Syntax *binary) {
    Object left = evaluate_operand(reader, binary->children[0]);
    bool connects = binary->token == TOKEN_AND || binary->token == TOKEN_OR;
    if (connects && left.kind != OBJECT_NODE && left.kind != OBJECT_LOCAL)
        return as_truth(reader, left) == (binary->token == TOKEN_OR) ? left : evaluate(reader, binary->children[1]);
    Object right = evaluate_operand(reader, binary->children[1]);
    reader->context->location = binary->location;
    return operate_binary(reader, binary->token, left, right);
}

static Object evaluate_conditional(Reader *reader, const Syntax *conditional) {
    Object condition = evaluate(reader, conditional->children[0]);
    if (!is_symbolic(condition))
        return evaluate(reader, conditional->children[as_truth(reader, condition) ? 1 : 2]);
    Object then = evaluate(reader, conditional->children[1]), otherwise = evaluate(reader, conditional->children[2]);
    reader->context->location = conditional->location;
    return object_node(scalar_choice(reader, NODE_IF_THEN_ELSE, condition, then, otherwise));
}

/* An attribute, a subscript or a unary operator. */
static Object evaluate_suffix(Reader *reader, const Syntax *syntax) {
    Object object = evaluate_operand(reader, syntax->children[0]);
    Object index = syntax->kind == SYNTAX_SUBSCRIPT ? evaluate(reader, syntax->children[1]) : NONE_OBJECT;
    reader->context->location = syntax->location;
    if (syntax->kind == SYNTAX_ATTRIBUTE)
        return object_attribute(reader, object, syntax->text);
    return syntax->kind == SYNTAX_UNARY ? operate_unary(reader, syntax->token, object)
                                        : operate_subscript(reader, object, index);
}

static Object evaluate_repeat(Reader *reader, const Syntax *original) {
    Function *function = reader->place.function;
    Node *type = function ? map_get(&function->repeated_types, original) : NULL;
    Object value = type ? object_node(type) : evaluate(reader, original);
    if (function && !type && value.kind == OBJECT_NODE && node_is_type(value.node) && !value.node->variables)
        map_put(&function->repeated_types, original, value.node);
    return value;
}

static Object evaluate_kind(Reader *reader, const Syntax *syntax) {
    switch (syntax->kind) {
    case SYNTAX_NAME: return scope_lookup(reader, syntax->text, syntax->location);
    case SYNTAX_INTEGER: return object_integer(syntax->integer);
    case SYNTAX_REAL: return object_real(syntax->real);
    case SYNTAX_STRING:
    case SYNTAX_JOIN: return evaluate_string(reader, syntax);
    case SYNTAX_CONSTANT:
        return syntax->token == TOKEN_TRUE || syntax->token == TOKEN_FALSE ? object_bool(syntax->token == TOKEN_TRUE)
                                                                           : NONE_OBJECT;
    case SYNTAX_TUPLE:
    case SYNTAX_LIST: return evaluate_display(reader, syntax);
    case SYNTAX_DICTIONARY:
    case SYNTAX_COMPREHENSION: return evaluate_collection(reader, syntax);
    case SYNTAX_ATTRIBUTE:
    case SYNTAX_SUBSCRIPT:
    case SYNTAX_UNARY: return evaluate_suffix(reader, syntax);
    case SYNTAX_REPEAT: return evaluate_repeat(reader, syntax->children[0]);
    case SYNTAX_SLICE: return evaluate_slice(reader, syntax);
    case SYNTAX_CALL: return evaluate_call(reader, syntax);
    case SYNTAX_BINARY: return evaluate_binary(reader, syntax);
    case SYNTAX_CONDITIONAL: return evaluate_conditional(reader, syntax);
    case SYNTAX_LAMBDA: return (Object){.kind = OBJECT_CLOSURE, .definition = syntax, .scope = reader->place.scope};
    default: execute_refuse(reader, syntax);
    }
}

Object evaluate(Reader *reader, const Syntax *expression) {
    Location outer = reader->context->location;
    reader->context->location = expression->location;
    reader_spend(reader, 1);
    reader_descend(reader);
    Object value = evaluate_kind(reader, expression);
    reader->place.depth--;
    reader->context->location = outer;
    value.location = expression->location;
    return value;
}

Object evaluate_operand(Reader *reader, const Syntax *expression) {
    return relax_settle(reader, evaluate(reader, expression));
}

Object evaluate_text(Reader *reader, Object string, void (*prepare)(Reader *reader, const Syntax *expression)) {
    Bytes text = {string.text, strlen(string.text)};
    reader_spend(reader, text.size / 4);
    Syntax *expression = syntax_parse_expression(reader->context, text, string.location).root;
    if (prepare)
        prepare(reader, expression);
    Object value = evaluate(reader, expression);
    value.location = string.location;
    return value;
}
