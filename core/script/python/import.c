/* Imports. A script beside the one at hand is run once, as any script is, and its scope is an object like a class. All
 * files share what reach.c knows, so skipped code in one forgets what it could touch in any. Any other import is only a
 * dotted name. */
#include "core/script/files.h"
#include "core/script/python/scope.h"

#include <string.h>

typedef struct {
    Object value;     /* ABSENT until it begins to run. */
    Location doubted; /* Of a skipped statement that may import it. */
} Import;

static Import *import_of(Reader *reader, const Neighbor *neighbor) {
    Import *import = map_get(&reader->python.imports, neighbor);
    if (!import)
        map_put(&reader->python.imports, neighbor, import = ARENA_NEW(reader->context->arena, Import, 1));
    return import;
}

/* The file that a dotted name starts with, or NULL. What follows is left in `rest`, without its dot. */
static const Neighbor *neighbor_named(Reader *reader, const char *dotted, const char **rest) {
    dotted += *dotted == '.' ? 1 + (dotted[1] == '.') : 0;
    size_t size = strcspn(dotted, ".");
    *rest = dotted + size + (dotted[size] == '.');
    LIST_FOR_EACH (neighbor, reader->python.neighbors)
        if (strlen((*neighbor)->name) == size && text_starts_with(dotted, (*neighbor)->name) && !strchr(*rest, '.'))
            return *neighbor;
    return NULL;
}

bool import_is_local(Reader *reader, const char *dotted) {
    return neighbor_named(reader, dotted, &(const char *){NULL});
}

/* Running */

typedef struct {
    const Neighbor *neighbor;
    Scope *scope;
} Loading;

static void run_neighbor(Reader *reader, void *state) {
    const Loading *loading = state;
    File file = {.input = &(ScriptInput){loading->neighbor->path, .text = loading->neighbor->text}};
    parse_file(reader, &file);
    Location location = reader->context->location;
    Object name = object_string(loading->neighbor->name);
    name.location = location;
    scope_define(loading->scope, context_intern_string(reader->context, "__name__"), name);
    run_imported(reader, arena_copy(reader->context->arena, &file.tree, sizeof file.tree), loading->scope);
}

static Object load(Reader *reader, const Neighbor *neighbor) {
    Import *import = import_of(reader, neighbor);
    if (import->value.kind)
        return import->value;
    Scope *scope = scope_create(reader, NULL);
    scope->path = neighbor->path;
    import->value = identity_give(reader, (Object){.kind = OBJECT_CLASS, .scope = scope});
    Reader outer = *reader;
    Complaint *complaint = reader_try(reader, run_neighbor, &(Loading){neighbor, scope});
    reader->text = outer.text;
    reader->steps_for_statement = outer.steps_for_statement;
    reader->python.tree = outer.python.tree;
    reader->python.part = outer.python.part;
    reader->python.uses = outer.python.uses;
    reader->python.is_importing = outer.python.is_importing;
    if (import->doubted || complaint)
        reach_escape_object(reader, import->value, import->doubted ? import->doubted : reader->context->location);
    /* A file that is no script may have done anything to those that it imports. */
    if (complaint) {
        import->value = object_faulty(complaint);
        reach_escape_object(reader, import_doubt(reader, neighbor->name, reader->context->location),
                            reader->context->location);
    }
    return import->value;
}

/* Names */

typedef struct {
    Scope *scope;
    const char *name;
} Wanted;

static void fail_missing(Reader *reader, void *state) {
    const Wanted *wanted = state;
    Suggestion suggestion = {.wanted = wanted->name};
    suggestion_consider_all(&suggestion, LIST_ITEMS(&wanted->scope->order));
    CONTEXT_FAIL(reader->context, "%s does not define '%s'%s", wanted->scope->path, wanted->name,
                 suggestion_text(reader->context->arena, &suggestion));
}

Object import_member(Reader *reader, Scope *scope, const char *name) {
    Object value = scope_own(scope, name);
    if (value.kind)
        return value;
    if (scope->wildcard)
        return (Object){.kind = OBJECT_FAULTY, .location = scope->wildcard};
    return object_faulty(reader_try(reader, fail_missing, &(Wanted){scope, name}));
}

static Object imported(Reader *reader, const Syntax *item) {
    const char *dotted = item->children[IMPORT_BOUND]->text, *rest;
    const Neighbor *neighbor = neighbor_named(reader, dotted, &rest);
    if (!neighbor)
        return path_object(reader, dotted);
    Object file = load(reader, neighbor);
    reader->context->location = item->location;
    bool is_member = *rest && file.kind == OBJECT_CLASS;
    return is_member ? import_member(reader, file.scope, context_intern_string(reader->context, rest)) : file;
}

static void bind_imported(Reader *reader, const char *name, Object value) {
    reader->python.rebindings += value.kind != OBJECT_PATH && scope_own(reader->place.scope, name).kind;
    scope_define(reader->place.scope, name, value);
}

/* Without `__all__`, Python takes the names that do not begin with an underscore. */
static void import_all(Reader *reader, const Neighbor *neighbor) {
    Context *context = reader->context;
    Scope *scope = scope_use(reader, load(reader, neighbor), neighbor->name).scope;
    if (scope->wildcard)
        FAIL(reader, scope->wildcard, "Python code that is not run may set any name here");
    Object listed = scope_use(reader, scope_own(scope, context_intern_string(context, "__all__")), "__all__");
    Strings names = {0};
    listed = listed.kind ? as_sequence(reader, listed) : listed;
    OBJECT_FOR_EACH (name, listed)
        LIST_PUSH(context->arena, &names, context_intern_string(context, as_text(reader, *name)));
    for (size_t i = 0; !listed.kind && i < scope->order.count; i++)
        if (*scope->order.items[i] != '_')
            LIST_PUSH(context->arena, &names, scope->order.items[i]);
    reader_spend(reader, names.count);
    LIST_FOR_EACH (name, &names)
        bind_imported(reader, *name, import_member(reader, scope, *name));
}

void execute_import(Reader *reader, const Syntax *import) {
    const Neighbor *whole =
        import->token == TOKEN_STAR ? neighbor_named(reader, import->text, &(const char *){NULL}) : NULL;
    if (whole)
        import_all(reader, whole);
    SYNTAX_FOR_EACH (item, import)
        bind_imported(reader, (*item)->text, imported(reader, *item));
}

/* Imports that are skipped */

static void doubt(Reader *reader, const Neighbor *neighbor, Location location, ObjectList *loaded) {
    Import *import = import_of(reader, neighbor);
    if (import->doubted)
        return;
    import->doubted = location;
    LIST_PUSH(reader->context->arena, loaded, import->value);
    reader_descend(reader);
    LIST_FOR_EACH (other, &neighbor->imports)
        doubt(reader, *other, location, loaded);
    reader->place.depth--;
}

Object import_doubt(Reader *reader, const char *dotted, Location location) {
    ObjectList loaded = {0};
    const Neighbor *neighbor = neighbor_named(reader, dotted, &(const char *){NULL});
    if (neighbor)
        doubt(reader, neighbor, location, &loaded);
    return object_of_items(OBJECT_TUPLE, &loaded);
}

Object import_list_loaded(Reader *reader) {
    ObjectList loaded = {0};
    LIST_FOR_EACH (neighbor, reader->python.neighbors)
        LIST_PUSH(reader->context->arena, &loaded, import_of(reader, *neighbor)->value);
    return object_of_items(OBJECT_TUPLE, &loaded);
}
