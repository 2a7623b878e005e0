/* Decorated classes and functions, and the `I.` names. */
#include "core/script/python/scope.h"
#include "core/script/relax/relax.h"
#include "core/script/tir/tir.h"

#include <string.h>

typedef enum { DECORATED_NOT, DECORATED_MACRO, DECORATED_MODULE, DECORATED_TIR, DECORATED_RELAX } Decorated;

static Object call_decorator(ScriptCall *call) {
    CALL_FAIL(call, "%s can only be used as a decorator", call->path->name);
}

static const Syntax *decorator_callee(const Syntax *decorator) {
    return decorator->kind == SYNTAX_CALL ? decorator->children[0] : decorator;
}

static const char *const SCRIPT_DECORATORS[] = {"ir_module", "rewriter", "prim_func", "function", "jit", "pyfunc"};
static const char *const MACRO_DECORATORS[] = {"macro", "inline"};

static bool ends_in_any(const Syntax *callee, const char *const *words, size_t count) {
    return (callee->kind == SYNTAX_NAME || callee->kind == SYNTAX_ATTRIBUTE) &&
           text_is_among(callee->text, words, count);
}

/* `@T.primfunc` must not pass for some other decorator, or its function would be skipped in silence. */
static bool is_mistyped_decorator(const Syntax *callee) {
    static const char *const DIALECTS[] = {"I", "R", "T"};
    if (callee->kind != SYNTAX_ATTRIBUTE || !ends_in_any(callee->children[0], DIALECTS, COUNT_OF(DIALECTS)))
        return false;
    Suggestion suggestion = {.wanted = callee->text};
    suggestion_consider_all(&suggestion, SCRIPT_DECORATORS, COUNT_OF(SCRIPT_DECORATORS));
    return suggestion.best;
}

static bool may_decorate_script(const Syntax *callee) {
    return ends_in_any(callee, SCRIPT_DECORATORS, COUNT_OF(SCRIPT_DECORATORS)) || is_mistyped_decorator(callee);
}

/* Other decorators are not evaluated, since they may be anything. */
static Decorated read_decorator(Reader *reader, const Syntax *callee) {
    if (!may_decorate_script(callee) && !ends_in_any(callee, MACRO_DECORATORS, COUNT_OF(MACRO_DECORATORS)))
        return DECORATED_NOT;
    Object path = evaluate(reader, callee);
    if (path_is(path, "I.pyfunc"))
        FAIL(reader, callee->location, "a Python function in a module is not supported");
    if (path.kind != OBJECT_PATH)
        return DECORATED_NOT;
    if (!path.path->builtin.call && path_is_in_dialect(path.path))
        path_fail(reader, path);
    return path.path->builtin.call == call_decorator ? (Decorated)path.path->builtin.variant : DECORATED_NOT;
}

/* Sets `*found` to the decorator that decides, or else to the last. */
static Decorated classify(Reader *reader, const Syntax *definition, const Syntax **found) {
    SYNTAX_FOR_EACH (decorator, definition->children[DEF_DECORATORS]) {
        const Syntax *callee = decorator_callee(*found = *decorator);
        Decorated kind = read_decorator(reader, callee);
        if (kind && (kind == DECORATED_MODULE) != (definition->kind == SYNTAX_CLASS))
            FAIL(reader, callee->location, "%s cannot decorate a %s", evaluate(reader, callee).path->name,
                 kind == DECORATED_MODULE ? "function" : "class");
        if (kind)
            return kind;
    }
    return DECORATED_NOT;
}

bool definition_is_script(const Syntax *definition) {
    SYNTAX_FOR_EACH (decorator, definition->children[DEF_DECORATORS])
        if (may_decorate_script(decorator_callee(*decorator)))
            return true;
    return false;
}

static bool option_is_off(Reader *reader, const Syntax *decorator, const char *name) {
    for (size_t i = 1; decorator->kind == SYNTAX_CALL && i < decorator->count; i++)
        if (decorator->children[i]->kind == SYNTAX_KEYWORD && !strcmp(decorator->children[i]->text, name))
            return !as_truth(reader, evaluate(reader, decorator->children[i]->children[0]));
    return false;
}

static Module *create_module(Reader *reader, const char *name) {
    Module *module = ARENA_NEW(reader->context->arena, Module, 1);
    module->name = name;
    module->members.arena = reader->context->arena;
    return reader->place.module = module;
}

static Object object_function(Function *function) {
    return (Object){.kind = OBJECT_FUNCTION, .function = function};
}

static void add_member(Reader *reader, Module *module, const char *name, Object member) {
    if (map_get(&module->members, name))
        CONTEXT_FAIL(reader->context, "'%s' defines '%s' twice", module->name, name);
    map_put(&module->members, name, arena_copy(reader->context->arena, &member, sizeof member));
    if (member.kind == OBJECT_FUNCTION)
        LIST_PUSH(reader->context->arena, &module->functions, member.function);
}

Object module_member(Reader *reader, Module *module, const char *name) {
    const Object *member = map_get(&module->members, name);
    if (member && member->kind == OBJECT_FAULTY)
        reader_complain(reader, member->complaint);
    if (member)
        return *member;
    Suggestion suggestion = {.wanted = name};
    LIST_FOR_EACH (function, &module->functions)
        suggestion_consider(&suggestion, (*function)->name);
    CONTEXT_FAIL(reader->context, "'%s' has no function '%s'%s", module->name, name,
                 suggestion_text(reader->context->arena, &suggestion));
}

static Object macro_of(Reader *reader, const Syntax *definition, const Syntax *decorator) {
    Scope *scope = option_is_off(reader, decorator, "hygienic") ? NULL : scope_enclose(reader, definition);
    /* In TVM a macro keeps the values of Python's names, but an inline function sees later ones. */
    if (scope && !reader->place.function && strcmp(decorator_callee(decorator)->text, "inline") != 0)
        scope_capture(reader, scope, definition->children[DEF_BODY]);
    return (Object){.kind = OBJECT_MACRO, .definition = definition, .scope = scope};
}

static Function *function_of(Reader *reader, const Syntax *definition, const Syntax *decorator, Decorated kind) {
    return function_create(reader, definition, decorator, kind == DECORATED_TIR ? DIALECT_TIR : DIALECT_RELAX);
}

static void declare_method(Reader *reader, const Syntax *definition) {
    const Syntax *decorator = NULL;
    Decorated kind = classify(reader, definition, &decorator);
    if (!kind && decorator)
        object_fail(reader, evaluate(reader, decorator_callee(decorator)), "@R.function or @T.prim_func");
    if (!kind)
        FAIL(reader, definition->location, "a function of a module must be decorated with @R.function or @T.prim_func");
    Object member = kind == DECORATED_MACRO ? macro_of(reader, definition, decorator)
                                            : object_function(function_of(reader, definition, decorator, kind));
    add_member(reader, reader->place.module, definition->text, member);
}

/* `name = function` puts a function from outside the class into the module. */
static Object bind_class_name(Reader *reader, const Syntax *name, Object value) {
    if (value.kind == OBJECT_FUNCTION && value.function->module != reader->place.module &&
        value.function->name != name->text) {
        Function *original = value.function;
        value.function = arena_copy(reader->context->arena, original, sizeof(Function));
        value.function->name = name->text;
        value.function->module = reader->place.module;
    }
    add_member(reader, reader->place.module, name->text, value);
    return value;
}

static void declare_member(Reader *reader, void *state) {
    const Syntax *statement = state;
    reader->context->location = statement->location;
    if (statement->kind == SYNTAX_DEF)
        declare_method(reader, statement);
    else if (statement->kind == SYNTAX_ASSIGN && statement->children[ASSIGN_VALUE])
        assign(reader, statement->children[ASSIGN_TARGETS], evaluate(reader, statement->children[ASSIGN_VALUE]),
               bind_class_name);
    else
        execute(reader, statement);
}

/* A function that cannot be declared is a fault only for those that need it. So is one that could not be parsed. */
static void declare_members(Reader *reader, Module *module, const Syntax *body) {
    Map last = {.arena = reader->context->arena};
    SYNTAX_FOR_EACH (statement, body)
        if ((*statement)->kind == SYNTAX_DEF)
            map_put(&last, (*statement)->text, *statement);
    bool sound = true;
    SYNTAX_FOR_EACH (item, body) {
        Syntax *statement = *item;
        bool is_function = statement->kind == SYNTAX_DEF;
        if (is_function && map_get(&last, statement->text) != statement)
            continue;
        Complaint *complaint = reader_try(reader, declare_member, statement);
        if (!complaint)
            continue;
        LIST_PUSH(reader->context->arena, &module->complaints, complaint);
        sound &= is_function || statement->kind == SYNTAX_ERROR;
        if (is_function && !map_get(&module->members, statement->text))
            add_member(reader, module, statement->text, object_faulty(complaint));
    }
    module->is_faulty = !sound;
}

static Object read_module(Reader *reader, const Syntax *definition, const Syntax *decorator) {
    Module *module = create_module(reader, definition->text);
    Object object = {.kind = OBJECT_MODULE, .module = module};
    module->unchecked = reader->request->inspecting && option_is_off(reader, decorator, "check_well_formed");
    scope_define(scope_open(reader, reader->place.scope), definition->text, object);
    declare_members(reader, module, definition->children[DEF_BODY]);
    LIST_FOR_EACH (function, &module->functions) {
        function_read(reader, *function);
        if (reader->steps_left < 0)
            reader_complain(reader, (*function)->complaint ? (*function)->complaint : module->complaints.items[0]);
    }
    scope_close(reader);
    return object;
}

static Object read_bare_function(Reader *reader, const Syntax *definition, const Syntax *decorator, Decorated kind) {
    Module *module = create_module(reader, definition->text);
    Function *function = function_of(reader, definition, decorator, kind);
    add_member(reader, module, definition->text, object_function(function));
    function_read(reader, function);
    return object_function(function);
}

static Object read_nested_function(Reader *reader, const Syntax *definition, const Syntax *decorator) {
    Function *function = function_of(reader, definition, decorator, DECORATED_RELAX);
    function->scope = scope_open(reader, function->scope);
    scope_define(function->scope, definition->text, object_function(function));
    scope_close(reader);
    reader_enter_call(reader);
    function_require(reader, function);
    reader->place.calls--;
    return object_function(function);
}

/* Whether a decorator leaves what it is given as it is, for all that a script can tell. */
static bool is_transparent(Reader *reader, const Syntax *decorator, bool of_script) {
    const Syntax *callee = decorator_callee(decorator);
    Object meaning = scope_peek(reader, reader->place.scope, callee, NULL);
    if (meaning.kind != OBJECT_PATH)
        return !meaning.kind && (of_script || (callee->kind == SYNTAX_NAME && !strcmp(callee->text, "staticmethod")));
    const char *name = meaning.path->name;
    bool marks_test = text_starts_with(name, "pytest.") || text_starts_with(name, "tvm.testing.");
    return of_script || marks_test || !strcmp(name, "dataclasses.dataclass") || !strcmp(name, "functools.wraps");
}

/* Applies the decorators other than `decisive`, which is NULL for plain Python. */
static Object decorate(Reader *reader, const Syntax *definition, const Syntax *decisive, Object value) {
    const Syntax *decorators = definition->children[DEF_DECORATORS];
    for (size_t i = decorators->count; i--;)
        if (decorators->children[i] != decisive && !is_transparent(reader, decorators->children[i], decisive))
            value = invoke(reader, evaluate(reader, decorators->children[i]), &value, 1);
    return value;
}

static Object plain_definition(Reader *reader, const Syntax *definition) {
    if (definition->kind == SYNTAX_CLASS)
        return run_class(reader, definition);
    return (Object){.kind = OBJECT_CLOSURE, .definition = definition, .scope = scope_enclose(reader, definition)};
}

Object definition_evaluate(Reader *reader, const Syntax *definition) {
    const Syntax *decorator = NULL;
    Decorated kind = classify(reader, definition, &decorator);
    if (!kind)
        return decorate(reader, definition, NULL, plain_definition(reader, definition));
    if (kind == DECORATED_MACRO)
        return macro_of(reader, definition, decorator);
    if (kind == DECORATED_RELAX && reader->place.dialect == DIALECT_RELAX)
        return read_nested_function(reader, definition, decorator);
    if (reader->place.function)
        FAIL(reader, definition->location,
             "only a Relax function can be defined inside a function, and only inside a Relax one");
    Module *outer = reader->place.module;
    Object result = kind == DECORATED_MODULE ? read_module(reader, definition, decorator)
                                             : read_bare_function(reader, definition, decorator, kind);
    reader->place.module = outer;
    return decorate(reader, definition, decorator, result);
}

/* Builtins */

static Object call_dummy_info(ScriptCall *call) {
    return object_node(make_opaque(call->context, call->path->name, DTYPE_VOID, NULL, 0));
}

enum { OF_ATTRIBUTES, OF_INFOS };

static Node **module_entries(ScriptCall *call) {
    Module *module = call->reader->place.module;
    if (!module)
        CALL_FAIL(call, "%s must stand in a module", call->path->name);
    return call->variant == OF_INFOS ? &module->infos : &module->attributes;
}

static Object call_module_entries(ScriptCall *call) {
    Node **entries = module_entries(call), *added = as_entries(call->reader, *entries, call->arguments[0]);
    if (added && added->variables)
        CALL_FAIL(call, "the attributes of a module cannot hold variables");
    *entries = added;
    return NONE_OBJECT;
}

static Object call_set_attribute(ScriptCall *call) {
    call->arguments[0] = object_sequence(call->reader, OBJECT_DICTIONARY, call->arguments, 2);
    return call_module_entries(call);
}

static Object call_get_attribute(ScriptCall *call) {
    return object_node(node_lookup(*module_entries(call), as_text(call->reader, call->arguments[0])));
}

static Object call_func_attr(ScriptCall *call) {
    function_add_attributes(call->reader, call->arguments[0]);
    return NONE_OBJECT;
}

/* `TypeVar("n")` and `T.Var("n", "int64")`. The variant is the default width. */
static Object call_named_size(ScriptCall *call) {
    const char *name = as_text(call->reader, call->arguments[0]);
    DataType dtype = call->arguments[1].kind ? as_dtype(call->reader, call->arguments[1]) : DTYPE_INT(call->variant);
    return size_named(call->reader, context_intern_string(call->context, name), dtype);
}

const Builtin MODULE_BUILTINS[] = {
    {"I.ir_module", "* **", call_decorator, DECORATED_MODULE},
    {"T.prim_func", "* **", call_decorator, DECORATED_TIR},
    {"R.function", "* **", call_decorator, DECORATED_RELAX},
    {"T.inline", "* **", call_decorator, DECORATED_MACRO},
    {"R.macro", "* **", call_decorator, DECORATED_MACRO},
    {"I.module_attrs", "attrs | allow_overwrite", call_module_entries, OF_ATTRIBUTES},
    {"I.module_set_attr", "attr_key attr_value | allow_overwrite", call_set_attribute, OF_ATTRIBUTES},
    {"I.module_get_attr", "attr_key", call_get_attribute, OF_ATTRIBUTES},
    {"I.module_global_infos", "global_infos", call_module_entries, OF_INFOS},
    {"I.dummy_global_info", "", call_dummy_info, 0},
    {"T.func_attr", "attrs", call_func_attr, 0},
    {"R.func_attr", "attrs", call_func_attr, 0},
    {"TypeVar", "name **", call_named_size, 64},
    {"T.Var", "name | dtype", call_named_size, 32},
    {0},
};
