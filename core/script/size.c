/* Symbolic sizes: variables that a script declares, or merely names, before something gives them a value.
 *
 *     def f(a: T.handle):
 *         n = T.int64()                     # declared, with no value yet
 *         A = T.match_buffer(a, (n, "m"))   # gives n its value, and both names and binds m
 *
 * Within a function, one name is one variable. A use of a size that has no value is noted when it is read, and is
 * reported once the whole function has been read. */
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/script/tir/tir.h"

#include <string.h>

/* What the signature or the body says of a name. */
typedef struct {
    DataType dtype; /* Void if it only stands in a shape. */
    bool is_parameter;
} Declaration;

Size *size_find(Reader *reader, const Node *variable) {
    return map_get(&reader->sizes, variable);
}

static Node *enlist(Reader *reader, Node *variable) {
    Function *owner = reader->place.function;
    Size *size = arena_copy(reader->context->arena, &(Size){.variable = variable, .owner = owner}, sizeof(Size));
    map_put(&reader->sizes, variable, size);
    if (owner)
        LIST_PUSH(reader->context->arena, &owner->sizes, size);
    reader->outer_sizes += !owner;
    return variable;
}

Node *size_declare(Reader *reader, Node *type) {
    return enlist(reader, make_typed_variable(reader->context, NULL, type));
}

static int64_t stated_bound(Reader *reader, const Node *bounds, const char *name, int64_t fallback) {
    Node *bound = node_lookup(bounds, name);
    if (bound && (bound->kind != NODE_INTEGER || bound->value.integer == INT64_MIN))
        CONTEXT_FAIL(reader->context, "the bound of '%s' is not an integer", name);
    return bound ? bound->value.integer : fallback;
}

/* Only a shape can give a value to a size that is no parameter, so it is not negative. A private function may
 * be called at any size, so --dim is for the public ones. */
static Node *create_in_relax(Reader *reader, const Function *function, const char *name, DataType dtype,
                             bool is_parameter) {
    Context *context = reader->context;
    Dim range = {name, .low = stated_bound(reader, function->lower_bounds, name, INT64_MIN),
                 .high = stated_bound(reader, function->upper_bounds, name, INT64_MAX)};
    range.low = range.low < 0 && !is_parameter ? 0 : range.low;
    if (range.low > range.high)
        CONTEXT_FAIL(context, "the bounds of '%s' in the function's attributes leave it no value", name);
    DimList *dims = function->flags & FUNCTION_PRIVATE ? NULL : reader->request->dims;
    Node *size = dims_make_size(context, dims, range, dtype, !is_parameter);
    return size->kind == NODE_VARIABLE ? enlist(reader, size) : size;
}

Object size_named(Reader *reader, const char *name, DataType dtype) {
    Function *function = reader->place.function;
    if (!function)
        return object_node(
            enlist(reader, make_variable(reader->context, name, dtype_is_void(dtype) ? DTYPE_INDEX : dtype)));
    Node *size = map_get(&function->named_sizes, name);
    if (size)
        return object_node(size);
    const Declaration *declared = map_get(&function->declarations, name);
    dtype = declared && !dtype_is_void(declared->dtype) ? declared->dtype : dtype;
    if (dtype_is_void(dtype))
        dtype = function->dialect == DIALECT_TIR ? DTYPE_INT(32) : DTYPE_INDEX;
    if (function->dialect == DIALECT_RELAX && dtype_is_integer(dtype) && dtype.lanes == 1)
        size = create_in_relax(reader, function, name, dtype, declared && declared->is_parameter);
    else
        size = enlist(reader, make_variable(reader->context, name, dtype));
    map_put(&function->named_sizes, name, size);
    if (function->state == FUNCTION_DECLARING && !scope_own(function->scope, name).kind)
        scope_define(function->scope, name, object_node(size));
    return object_node(size);
}

static Node *find_named(const Function *function, const char *name) {
    Node *size = NULL;
    for (; function && !size; function = function->outer)
        size = map_get(&function->named_sizes, name);
    return size;
}

Object size_name(Reader *reader, const char *name, Node *variable) {
    Function *function = reader->place.function;
    Node *known = find_named(function, name);
    if (known && !dtype_equal(known->dtype, variable->dtype))
        CONTEXT_FAIL(reader->context, "'%s' is declared as %s here, but is %s before", name,
                     dtype_name(variable->dtype).text, dtype_name(known->dtype).text);
    if (!known && function && function->dialect == DIALECT_RELAX)
        return size_named(reader, name, variable->dtype);
    variable->name = name;
    return object_node(known ? known : variable);
}

/* Declarations */

static Declaration *declare(Function *function, const char *name) {
    Declaration *declaration = map_get(&function->declarations, name);
    if (!declaration)
        map_put(&function->declarations, name, declaration = ARENA_NEW(function->declarations.arena, Declaration, 1));
    return declaration;
}

static bool is_identifier(const char *text) {
    return *text && (*text < '0' || *text > '9') && !text[strcspn(text, " \t\n!\"#$%&'()*+,-./:;<=>?@[\\]^`{|}~")];
}

/* The name that a string literal consists of, or NULL. */
static const char *quoted_name(Reader *reader, const Syntax *syntax) {
    const char *text = syntax_is(syntax, SYNTAX_STRING) && !syntax->token ? evaluate(reader, syntax).text : "";
    return is_identifier(text) ? context_intern_string(reader->context, text) : NULL;
}

static void scan_annotation(Reader *reader, Function *function, const Syntax *syntax) {
    if (!syntax_is_display(syntax) && !syntax_is(syntax, SYNTAX_CALL) && !syntax_is(syntax, SYNTAX_KEYWORD))
        return;
    bool is_value = syntax->kind == SYNTAX_KEYWORD && !strcmp(syntax->text, "value");
    SYNTAX_FOR_EACH (child, syntax) {
        const char *name = is_value || syntax_is_display(syntax) ? quoted_name(reader, *child) : NULL;
        if (name)
            declare(function, name)->is_parameter |= is_value;
        scan_annotation(reader, function, *child);
    }
}

/* The dtype in `T.int64`, `T.int64()`, `T.var("int64")` or `R.Prim("int64")`, or void. */
static DataType spelled_dtype(Reader *reader, const Syntax *syntax) {
    const Syntax *callee = syntax->kind == SYNTAX_CALL ? syntax->children[0] : syntax;
    const Syntax *argument = syntax->kind == SYNTAX_CALL && syntax->count > 1 ? syntax->children[1] : NULL;
    DataType dtype = DTYPE_VOID;
    if (callee->kind != SYNTAX_ATTRIBUTE)
        return dtype;
    const char *name = argument && argument->kind != SYNTAX_KEYWORD ? NULL : callee->text;
    if (argument && (!strcmp(callee->text, "Prim") || !strcmp(callee->text, "var")))
        name = quoted_name(reader, argument->kind == SYNTAX_KEYWORD ? argument->children[0] : argument);
    return name && dtype_parse(name, &dtype) && dtype.code != TYPE_HANDLE ? dtype : DTYPE_VOID;
}

static void scan_assignment(Reader *reader, Function *function, const Syntax *target, const Syntax *value) {
    if (syntax_is_display(target) && syntax_is_display(value) && target->count == value->count)
        for (size_t i = 0; i < target->count; i++)
            scan_assignment(reader, function, target->children[i], value->children[i]);
    DataType dtype = target->kind == SYNTAX_NAME && syntax_is(value, SYNTAX_CALL) && value->count <= 2
                         ? spelled_dtype(reader, value)
                         : DTYPE_VOID;
    if (!dtype_is_void(dtype) && dtype_is_void(declare(function, target->text)->dtype))
        declare(function, target->text)->dtype = dtype;
}

void size_scan_declarations(Reader *reader, Function *function) {
    Syntax *const *parts = function->syntax->children;
    SYNTAX_FOR_EACH (parameter, parts[DEF_PARAMETERS]) {
        const Syntax *annotation = (*parameter)->children[PARAMETER_ANNOTATION];
        if (!annotation || (*parameter)->token != TOKEN_NAME)
            FAIL(reader, (*parameter)->location, "each parameter must be a name with a type annotation");
        DataType dtype = spelled_dtype(reader, annotation);
        if (!dtype_is_void(dtype))
            *declare(function, (*parameter)->text) = (Declaration){dtype, true};
        if (function->dialect == DIALECT_RELAX)
            scan_annotation(reader, function, annotation);
    }
    SYNTAX_FOR_EACH (statement, parts[DEF_BODY])
        if ((*statement)->kind == SYNTAX_ASSIGN && !(*statement)->children[ASSIGN_ANNOTATION])
            scan_assignment(reader, function, (*statement)->children[ASSIGN_TARGETS],
                            (*statement)->children[ASSIGN_VALUE]);
    for (size_t i = 0; parts[DEF_TYPE_PARAMETERS] && i < parts[DEF_TYPE_PARAMETERS]->count; i++)
        size_named(reader, parts[DEF_TYPE_PARAMETERS]->children[i]->text, DTYPE_INDEX);
}

Node *size_parameter(Reader *reader, const char *name, DataType dtype) {
    *declare(reader->place.function, name) = (Declaration){dtype, true};
    Node *size = size_named(reader, name, dtype).node;
    if (size->kind != NODE_VARIABLE || !dtype_equal(size->dtype, dtype))
        CONTEXT_FAIL(reader->context, "the parameter '%s' has the name of a size of another type", name);
    size_bind(reader, size, NULL);
    return size;
}

/* Sizes in strings */

static void define_names(Reader *reader, const Syntax *syntax) {
    const Function *function = reader->place.function;
    if (syntax_is(syntax, SYNTAX_NAME)) {
        bool declared =
            function && function->state == FUNCTION_DECLARING && map_get(&function->declarations, syntax->text);
        Object known = declared ? (Object){0} : scope_find(reader, syntax->text);
        if (known.kind != OBJECT_INTEGER && (known.kind != OBJECT_NODE || !node_is_scalar(known.node)))
            scope_define(reader->place.scope, syntax->text, size_named(reader, syntax->text, DTYPE_VOID));
    } else if (syntax && syntax->kind != SYNTAX_ATTRIBUTE && syntax->kind != SYNTAX_SUBSCRIPT) {
        reader_spend(reader, 1);
        for (size_t i = syntax->kind == SYNTAX_CALL; i < syntax->count; i++)
            define_names(reader, syntax->children[i]);
    }
}

Object size_of_string(Reader *reader, Object string) {
    scope_open(reader, reader->place.scope);
    Object size = evaluate_text(reader, string, define_names);
    scope_close(reader);
    return size;
}

/* Sizes from outside the function */

static Node *adopt_variable(void *state, Node *node) {
    Reader *reader = state;
    Size *size = node->kind == NODE_VARIABLE ? size_find(reader, node) : NULL;
    if (!size || size->owner)
        return node->variables ? NULL : node;
    if (!node->name) {
        const char *name = text_format(reader->context->arena, "size%zu", reader->outer_sizes++);
        node->name = context_intern_string(reader->context, name);
    }
    Node *known = find_named(reader->place.function, node->name);
    return CAST(node->dtype, known ? known : size_named(reader, node->name, node->dtype).node);
}

Object size_adopt(Reader *reader, Object object) {
    if (object.kind == OBJECT_NODE)
        object.node =
            node_rewrite(reader->context, object.node, &(Rewriter){.before = adopt_variable, .state = reader});
    if (!object_is_sequence(object) && object.kind != OBJECT_DICTIONARY)
        return object;
    Object *items = NULL;
    reader_descend(reader);
    reader_spend(reader, 1 + object.count / 64);
    for (size_t i = 0; i < object.count; i++) {
        Object item = size_adopt(reader, object.items[i]);
        if (!items && item.node != object.items[i].node)
            items = arena_copy(reader->context->arena, object.items, object.count * sizeof(Object));
        if (items)
            items[i] = item;
    }
    reader->place.depth--;
    object.items = items ? items : object.items;
    return object;
}

/* Values */

bool size_bind(Reader *reader, Node *node, Body *body) {
    Size *size = node_is(node, NODE_VARIABLE) ? size_find(reader, node) : NULL;
    if (!size || size->bound)
        return false;
    size->bound = true;
    size->body = body;
    if (body)
        LIST_PUSH(reader->context->arena, &body->bound, size);
    else
        size->stray = NO_LOCATION;
    return true;
}

static bool has_value(const Reader *reader, const Size *size) {
    const RelaxBuilder *builder = reader->place.function->builder;
    return builder ? relax_has_value(builder, size->variable) : size->bound;
}

static WalkStep note_stray(void *state, Node *node) {
    Reader *reader = state;
    Size *size = node->kind == NODE_VARIABLE ? size_find(reader, node) : NULL;
    if (size && !size->stray && !has_value(reader, size))
        size->stray = reader->context->location;
    return node->variables && node_kind_is_shared(node->kind) && node->kind != NODE_FUNCTION_TYPE ? WALK_CONTINUE
                                                                                                  : WALK_PRUNE;
}

void size_check_uses(Reader *reader, Node *node) {
    reader_spend_on_tree(reader, node);
    const Function *function = reader->place.function;
    bool may_see_sizes = function && (function->sizes.count || function->outer);
    if (node && node->variables && may_see_sizes)
        node_walk(reader->context, node, note_stray, reader);
}

void size_check_strays(Reader *reader) {
    Function *function = reader->place.function;
    const char *remedy = function->dialect == DIALECT_TIR
                             ? "it must be a parameter, or a whole dimension of a matched buffer"
                             : "it must be a whole dimension of a parameter or of an earlier match_cast";
    LIST_FOR_EACH (size, &function->sizes) {
        if (!(*size)->stray || function->unchecked || function->faulty)
            continue;
        FAIL(reader, (*size)->stray, "nothing gives '%s' a value here; %s",
             node_text(reader->context, (*size)->variable), remedy);
    }
}
