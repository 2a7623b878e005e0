/* What a statement that is skipped could have done. It may bind each name that it has as a target, and change each
 * object that it can get hold of: those that it names, all that is in them, and all that their functions name. Only
 * a use that is known to be harmless is let off.
 *
 *     rows = [[1], [2]]; first = rows[0]; sizes = [3]
 *     n = shuffle(first, len(sizes))      # forgets n, first and rows; sizes is still known
 *
 * A function that skipped code has got hold of is loose: any later statement that is skipped may call it. */
#include "core/script/python/scope.h"

#include <string.h>

/* How much of an object skipped code can get hold of through one use of it, and so could change. */
typedef enum {
    USE_READ,  /* Nothing, as in `len(rows)`. */
    USE_COPY,  /* The items of a container, but nothing of an array, as in `rows + rows`. */
    USE_PART,  /* The items, or a view of an array, as in `rows[i]`. */
    USE_WHOLE, /* The object itself, as in `shuffle(rows)`. */
} UseExtent;

typedef struct {
    const char *name;
    UseExtent use;
    bool read, bound;      /* In its own frame. */
    bool deferred;         /* A function names it, which may run later. */
    bool rebound;          /* By such a function. */
    TokenKind declaration; /* `global` or `nonlocal`. */
} Mention;

/* The names in a statement, function, class or comprehension. */
typedef struct NameFrame {
    struct NameFrame *outer;
    const Syntax *owner; /* NULL for the statement. */
    bool is_deferred, is_script;
    Map by_name;
    LIST(Mention *) mentions;
} NameFrame;

/* A name that a loose function has. NULL stands for every name. */
typedef struct Loose {
    Scope *scope;
    const char *name;
    UseExtent use;
    bool rebound;
    Object first; /* Its value when the function became loose. */
} Loose;

typedef struct {
    Reader *reader;
    Scope *scope;
    Location location; /* Of the statement. */
    NameFrame *frame;
    Map bound;          /* The names that are bound anywhere in the syntax, whose values here say nothing. */
    ObjectList *opened; /* What has been got hold of, and is yet to be looked into. */
} Walker;

enum { VISITS_PER_STEP = 4 };

/* Objects */

static void open_alone(const Walker *walker, Object object, UseExtent use) {
    Arena *arena = walker->reader->context->arena;
    bool runs = object.kind == OBJECT_CLOSURE || object.kind == OBJECT_MACRO || object.kind == OBJECT_PATH;
    bool is_used_up = object.identity && object.identity->laziness >= LAZY_ITERATOR;
    bool is_viewed = use == USE_PART && !object_has_items(object);
    bool acts_when_used = runs || is_used_up || object.kind == OBJECT_METHOD;
    if (use == USE_WHOLE || is_viewed || acts_when_used) {
        LIST_PUSH(arena, walker->opened, object);
    } else if (use != USE_READ && object_has_items(object)) {
        reader_spend(walker->reader, object.count / VISITS_PER_STEP);
        OBJECT_FOR_EACH (item, object)
            LIST_PUSH(arena, walker->opened, *item);
    }
}

static void open_object(const Walker *walker, Object object, UseExtent use) {
    open_alone(walker, object, use);
    while (object.identity && object.identity->linked) {
        reader_spend(walker->reader, 1);
        use = object.identity->laziness ? USE_WHOLE : use;
        object = *object.identity->linked;
        open_alone(walker, object, use);
    }
}

static void add_loose(const Walker *walker, Scope *scope, const char *name, UseExtent use, bool rebound) {
    Python *python = &walker->reader->python;
    Arena *arena = walker->reader->context->arena;
    const void *key[] = {scope, name};
    Loose *loose = map_get_bytes(&python->met, key, sizeof key);
    if (!loose) {
        loose = ARENA_NEW(arena, Loose, 1);
        *loose = (Loose){scope, name, .first = name ? scope_visible(scope, name) : (Object){0}};
        map_put_bytes(&python->met, arena_copy(arena, key, sizeof key), sizeof key, loose);
        LIST_PUSH(arena, &python->loose, loose);
    }
    loose->use = use > loose->use ? use : loose->use;
    loose->rebound |= rebound;
}

static void forget(const Walker *walker, Scope *scope, const char *name, Complaint *complaint) {
    Object old = scope_own(scope, name);
    if (old.kind == OBJECT_FAULTY && !complaint)
        return;
    if (!complaint)
        open_object(walker, old, USE_WHOLE);
    walker->reader->python.rebindings += old.kind != OBJECT_ABSENT;
    scope_define(scope, name, (Object){.kind = OBJECT_FAULTY, .location = walker->location, .complaint = complaint});
}

/* Forgets every name of the scope but its imports, without which no later script could be read. */
static void forget_all(const Walker *walker, Scope *scope) {
    reader_spend(walker->reader, scope->order.count / VISITS_PER_STEP);
    scope->wildcard = scope->wildcard ? scope->wildcard : walker->location;
    LIST_FOR_EACH (name, &scope->order)
        if (scope_own(scope, *name).kind != OBJECT_PATH)
            forget(walker, scope, *name, NULL);
}

static Scope *home_of(Scope *scope, const char *name) {
    while (scope->parent && !(name && scope_own(scope, name).kind))
        scope = scope->parent;
    return scope;
}

/* Frames */

static Mention *mention_in(NameFrame *frame, const char *name, UseExtent use) {
    Mention *mention = map_get(&frame->by_name, name);
    if (!mention) {
        mention = arena_copy(frame->by_name.arena, &(Mention){.name = name}, sizeof(Mention));
        map_put(&frame->by_name, name, mention);
        LIST_PUSH(frame->by_name.arena, &frame->mentions, mention);
    }
    mention->use = use > mention->use && !frame->is_script ? use : mention->use;
    return mention;
}

static void bind_in(Walker *walker, NameFrame *frame, const char *name) {
    mention_in(frame, name, USE_READ)->bound = true;
    map_put(&walker->bound, name, walker);
}

static bool runs_later(const Syntax *owner) {
    return syntax_is(owner, SYNTAX_DEF) || syntax_is(owner, SYNTAX_LAMBDA) || syntax_is_generator(owner);
}

static void open_frame(Walker *walker, NameFrame *frame, const Syntax *owner) {
    const NameFrame *outer = walker->frame;
    *frame = (NameFrame){walker->frame, owner, .is_deferred = runs_later(owner) || (outer && outer->is_deferred),
                         .is_script = (syntax_is_definition(owner) && definition_is_script(owner)) ||
                                      (outer && outer->is_script),
                         .by_name.arena = walker->reader->context->arena};
    walker->frame = frame;
}

/* Hands the names that are not the frame's own to the one around it. A class can read a name before it binds it. */
static void close_frame(Walker *walker) {
    const NameFrame *frame = walker->frame;
    walker->frame = frame->outer;
    LIST_FOR_EACH (item, &frame->mentions) {
        const Mention *inner = *item;
        bool rebinds = inner->declaration ? inner->bound || inner->rebound : inner->rebound && !inner->bound;
        if (inner->declaration == TOKEN_GLOBAL) {
            add_loose(walker, home_of(walker->scope, NULL), inner->name, inner->use, rebinds);
        } else if (!inner->bound || inner->declaration || frame->owner->kind == SYNTAX_CLASS) {
            Mention *outer = mention_in(frame->outer, inner->name, inner->use);
            outer->deferred |= inner->deferred || rebinds || runs_later(frame->owner);
            outer->rebound |= rebinds;
        }
    }
}

/* Syntax */

static void walk(Walker *walker, const Syntax *syntax, UseExtent use);

static void walk_children(Walker *walker, const Syntax *syntax, size_t first, UseExtent use) {
    for (size_t i = first; syntax && i < syntax->count; i++)
        walk(walker, syntax->children[i], use);
}

static Object peek(const Walker *walker, const Syntax *expression) {
    return scope_peek(walker->reader, walker->scope, expression, &walker->bound);
}

/* After `math.pi = 3`, the import no longer means what Tenon knows by it. */
static void walk_store(Walker *walker, const Syntax *target) {
    const Syntax *object = target->children[0], *root = object;
    Object member = peek(walker, target);
    bool is_known = member.kind && (member.kind != OBJECT_PATH || member.path->builtin.call);
    while (root->kind == SYNTAX_ATTRIBUTE)
        root = root->children[0];
    if (is_known && root->kind == SYNTAX_NAME && peek(walker, object).kind == OBJECT_PATH)
        add_loose(walker, walker->scope, root->text, USE_READ, true);
    walk_children(walker, target, 0, USE_WHOLE);
}

static void walk_target(Walker *walker, NameFrame *frame, const Syntax *target) {
    if (syntax_is(target, SYNTAX_NAME))
        bind_in(walker, frame, target->text);
    else if (syntax_is(target, SYNTAX_SUBSCRIPT) || syntax_is(target, SYNTAX_ATTRIBUTE))
        walk_store(walker, target);
    else if (target)
        SYNTAX_FOR_EACH (item, target)
            walk_target(walker, frame, *item);
}

/* The target of `:=` belongs to the function around any comprehensions. */
static void walk_clause(Walker *walker, const Syntax *clause) {
    NameFrame *frame = walker->frame;
    while (syntax_is(frame->owner, SYNTAX_COMPREHENSION))
        frame = frame->outer;
    walk_target(walker, frame, clause->children[0]);
    walk(walker, clause->children[1], USE_WHOLE);
}

static void walk_comprehension(Walker *walker, const Syntax *comprehension, UseExtent use) {
    NameFrame frame;
    walk(walker, comprehension->children[1]->children[1], USE_PART);
    open_frame(walker, &frame, comprehension);
    walk(walker, comprehension->children[0], use == USE_READ ? USE_READ : USE_WHOLE);
    for (size_t i = 1; i < comprehension->count; i++) {
        const Syntax *clause = comprehension->children[i];
        if (clause->kind == SYNTAX_CLAUSE)
            walk_target(walker, &frame, clause->children[0]);
        if (i > 1)
            walk(walker, clause->kind == SYNTAX_CLAUSE ? clause->children[1] : clause,
                 clause->kind == SYNTAX_CLAUSE ? USE_PART : USE_READ);
    }
    close_frame(walker);
}

/* Leaves the frame closed, with what the body does to each parameter in it. */
static void walk_body(Walker *walker, NameFrame *frame, const Syntax *definition) {
    const Syntax *parameters = definition->children[DEF_PARAMETERS];
    open_frame(walker, frame, definition);
    for (size_t i = 0; parameters && i < parameters->count; i++)
        bind_in(walker, frame, parameters->children[i]->text);
    walk(walker, definition->children[DEF_BODY], USE_WHOLE);
    close_frame(walker);
}

static void walk_definition(Walker *walker, const Syntax *definition) {
    NameFrame frame;
    bool is_script = definition->kind != SYNTAX_LAMBDA && definition_is_script(definition);
    if (definition->kind != SYNTAX_LAMBDA)
        bind_in(walker, walker->frame, definition->text);
    for (size_t i = 0; i < DEF_BODY; i++)
        walk(walker, definition->children[i], is_script ? USE_READ : USE_WHOLE);
    walk_body(walker, &frame, definition);
}

/* Whether a name is among the words of a list. A word that ends in a dot stands for all names that begin with it. */
static bool is_listed(const char *name, const char *list) {
    size_t size = strlen(name);
    for (const char *at = list; *at; at += strspn(at, " ")) {
        size_t word = strcspn(at, " ");
        bool is_prefix = at[word - 1] == '.';
        if ((is_prefix ? size >= word : size == word) && !memcmp(at, name, word))
            return true;
        at += word;
    }
    return false;
}

/* The ways to get at names that the code does not spell. */
static const char *const WILDCARDS =
    "globals locals vars exec eval __import__ __builtins__ "
    "sys.modules __main__ __main__. builtins builtins. importlib.import_module inspect.getmodule";

/* The dotted name of a builtin or an import; empty for anything else. */
static const char *library_name(const Walker *walker, const Syntax *expression) {
    Object object = peek(walker, expression);
    if (object.kind == OBJECT_PATH)
        return object.path->name;
    bool is_builtin = !object.kind && expression->kind == SYNTAX_NAME && !map_get(&walker->bound, expression->text);
    return is_builtin ? expression->text : "";
}

/* What a function of Python or of a library does with its arguments. */
static UseExtent use_by_library(const char *name) {
    static const char *const READERS =
        "print len str repr format int float bool range type isinstance id hash any all abs round math. T. R. I. te. "
        "topi. logging. json.dump json.dumps np.array np.zeros np.ones np.empty np.full np.zeros_like np.ones_like "
        "np.copy np.shape np.save np.savez np.allclose np.array_equal np.testing. np.random.uniform np.random.normal "
        "np.random.randint np.random.random copy.deepcopy tvm.testing.assert_allclose tvm.runtime.tensor";
    if (is_listed(name, "I.meta_var"))
        return USE_WHOLE;
    return is_listed(name, READERS)                                                        ? USE_READ
           : is_listed(name, "copy.copy")                                                  ? USE_COPY
           : is_listed(name, "list tuple set dict sorted reversed zip enumerate sum tvm.") ? USE_PART
                                                                                           : USE_WHOLE;
}

/* What a method of a list, a dictionary or an array does with its object. */
static UseExtent use_by_method(const char *name) {
    return is_listed(name, "index count tolist tobytes item sum mean min max any all") ? USE_READ
           : is_listed(name, "copy flatten")                                           ? USE_COPY
           : is_listed(name, "get keys values items")                                  ? USE_PART
                                                                                       : USE_WHOLE;
}

/* What a function of the file does with the argument at a position of the call. */
static UseExtent use_by_function(const NameFrame *body, const Syntax *call, size_t position) {
    const Syntax *parameters = body->owner->children[DEF_PARAMETERS], *argument = call->children[position];
    for (size_t i = 0; i < parameters->count && parameters->children[i]->token == TOKEN_NAME; i++) {
        const char *name = parameters->children[i]->text;
        if (i < position && call->children[i + 1]->kind == SYNTAX_STAR)
            break;
        if (argument->kind == SYNTAX_KEYWORD ? argument->text == name : i + 1 == position)
            return ((const Mention *)map_get(&body->by_name, name))->use;
    }
    return USE_WHOLE;
}

/* With these keywords, a function that only reads may keep or change its arguments. */
static bool may_share(const Syntax *call) {
    SYNTAX_FOR_EACH (argument, call)
        if ((*argument)->kind == SYNTAX_KEYWORD && is_listed((*argument)->text, "out copy key file default"))
            return true;
    return false;
}

static void walk_function(const Walker *outer, Object function, NameFrame *body);

static void walk_call(Walker *walker, const Syntax *call) {
    const Syntax *callee = call->children[0];
    const char *name = library_name(walker, callee);
    UseExtent use = may_share(call) ? USE_WHOLE : use_by_library(name);
    Object function = peek(walker, callee);
    NameFrame body = {0};
    bool is_plain = function.kind == OBJECT_CLOSURE && callee->kind == SYNTAX_NAME;
    if (is_plain && !walker->frame->is_deferred)
        walk_function(walker, function, &body);
    Object owner = callee->kind == SYNTAX_ATTRIBUTE ? peek(walker, callee->children[0]) : (Object){0};
    bool is_class = owner.kind == OBJECT_CLASS, is_of_file = is_class && owner.scope->path;
    if (callee->kind == SYNTAX_ATTRIBUTE && !*name && !is_of_file) {
        walk(walker, callee->children[0], is_class ? USE_WHOLE : use_by_method(callee->text));
    } else if (strcmp(name, "vars") != 0 || call->count == 1) {
        walk(walker, callee, USE_WHOLE);
    }
    for (size_t i = 1; i < call->count; i++)
        walk(walker, call->children[i], body.owner ? use_by_function(&body, call, i) : use);
}

/* An operator that the file defines may do anything to its operands. */
static UseExtent use_as_operand(const Walker *walker, UseExtent use) {
    return walker->reader->python.has_operators ? USE_WHOLE : use;
}

/* An attribute or a subscript. */
static void walk_part(Walker *walker, const Syntax *syntax, UseExtent use) {
    bool is_attribute = syntax->kind == SYNTAX_ATTRIBUTE;
    Object part = peek(walker, syntax);
    if (is_attribute && is_listed(syntax->text, "__globals__ __closure__ __defaults__ __code__ f_globals f_locals"))
        add_loose(walker, walker->scope, NULL, USE_WHOLE, true);
    bool is_certain = part.kind == OBJECT_PATH || (part.kind && !walker->frame->is_deferred);
    if (is_certain)
        open_object(walker, part, walker->frame->is_script ? USE_READ : use);
    bool is_plain = is_certain || use == USE_READ || (is_attribute && is_listed(syntax->text, "shape dtype ndim size"));
    walk(walker, syntax->children[0], is_plain ? USE_READ : is_attribute ? USE_WHOLE : USE_PART);
    walk_children(walker, syntax, 1, use_as_operand(walker, USE_READ));
}

static bool ends_field(const char *at) {
    bool is_in_operator = at[1] == '=' || (*at == '=' && strchr("=!<>:", at[-1]));
    return *at == '}' || (strchr(":!=", *at) && !is_in_operator);
}

/* A field of an f-string ends at the first place where it can. */
static void walk_fields(Walker *walker, const Syntax *string) {
    Bytes text = syntax_raw(string);
    for (size_t start = 0; start < text.size; start++) {
        const Syntax *field = NULL;
        for (size_t end = start + 1; text.data[start] == '{' && end < text.size && !field; end++) {
            if (!ends_field(text.data + end))
                continue;
            reader_spend(walker->reader, 1 + (end - start) / 16);
            Bytes piece = {text.data + start + 1, end - start - 1};
            field = syntax_parse_expression(walker->reader->context, piece, string->location).root;
            field = field->kind == SYNTAX_ERROR ? NULL : field;
        }
        walk(walker, field, USE_READ);
    }
}

/* What only the parser's SYNTAX_OTHER holds. */
static void walk_other(Walker *walker, const Syntax *other) {
    if (other->token == TOKEN_DEL)
        walk_target(walker, walker->frame, other);
    else if (other->token == TOKEN_GLOBAL || other->token == TOKEN_NONLOCAL)
        SYNTAX_FOR_EACH (name, other)
            mention_in(walker->frame, (*name)->text, USE_READ)->declaration = other->token;
    else
        walk_children(walker, other, 0, USE_WHOLE);
}

static void doubt_import(Walker *walker, const char *dotted) {
    open_object(walker, import_doubt(walker->reader, dotted, walker->location), USE_WHOLE);
}

static void walk_import(Walker *walker, const Syntax *import) {
    if (import->token == TOKEN_STAR)
        doubt_import(walker, import->text);
    if (import->token == TOKEN_STAR && !is_listed(import->text, "tvm. typing."))
        forget_all(walker, walker->scope);
    SYNTAX_FOR_EACH (item, import) {
        Object imported = path_object(walker->reader, (*item)->children[IMPORT_BOUND]->text);
        doubt_import(walker, (*item)->children[IMPORT_BOUND]->text);
        /* An import that may not be run still says what its name means, if nothing else does. */
        if (!walker->frame->owner && !scope_visible(walker->scope, (*item)->text).kind)
            scope_define(walker->scope, (*item)->text, imported);
        Object known = scope_visible(walker->scope, (*item)->text);
        if (known.kind != OBJECT_PATH || !path_is(imported, known.path->name))
            bind_in(walker, walker->frame, (*item)->text);
        if (is_listed((*item)->children[IMPORT_BOUND]->text, WILDCARDS))
            add_loose(walker, walker->scope, NULL, USE_WHOLE, true);
    }
}

static void walk_assignment(Walker *walker, const Syntax *assignment) {
    const Syntax *value = assignment->children[ASSIGN_VALUE];
    bool unpacks = assignment->count == ASSIGN_TARGETS + 1 && syntax_is_display(assignment->children[ASSIGN_TARGETS]);
    walk(walker, value, unpacks ? USE_PART : USE_WHOLE);
    walk(walker, assignment->children[ASSIGN_ANNOTATION], USE_READ);
    for (size_t i = ASSIGN_TARGETS; value && i < assignment->count; i++)
        walk_target(walker, walker->frame, assignment->children[i]);
}

/* What an operator's result holds of its operands. */
static UseExtent use_by_operator(const Syntax *binary, UseExtent use) {
    bool passes_on = binary->token == TOKEN_AND || binary->token == TOKEN_OR;
    return passes_on || use == USE_READ ? use : USE_COPY;
}

static void walk_kind(Walker *walker, const Syntax *syntax, UseExtent use) {
    Syntax *const *parts = syntax->children;
    switch (syntax->kind) {
    case SYNTAX_NAME:
        mention_in(walker->frame, syntax->text, use)->read = true;
        if (is_listed(syntax->text, WILDCARDS) && is_listed(library_name(walker, syntax), WILDCARDS))
            add_loose(walker, walker->scope, NULL, USE_WHOLE, true);
        break;
    case SYNTAX_STRING:
        if (syntax->token & STRING_FORMATTED)
            walk_fields(walker, syntax);
        break;
    case SYNTAX_ATTRIBUTE:
    case SYNTAX_SUBSCRIPT: walk_part(walker, syntax, use); break;
    case SYNTAX_CALL: walk_call(walker, syntax); break;
    case SYNTAX_KEYWORD: walk(walker, parts[0], use); break;
    case SYNTAX_STAR:
    case SYNTAX_DOUBLE_STAR: walk(walker, parts[0], use == USE_READ ? USE_READ : USE_PART); break;
    case SYNTAX_UNARY: walk(walker, parts[0], USE_READ); break;
    case SYNTAX_BINARY: walk_children(walker, syntax, 0, use_as_operand(walker, use_by_operator(syntax, use))); break;
    case SYNTAX_CONDITIONAL:
    case SYNTAX_IF:
    case SYNTAX_WHILE:
        walk(walker, parts[0], USE_READ);
        walk_children(walker, syntax, 1, use);
        break;
    case SYNTAX_EXPRESSION:
    case SYNTAX_ASSERT: walk_children(walker, syntax, 0, USE_READ); break;
    case SYNTAX_ASSIGN: walk_assignment(walker, syntax); break;
    case SYNTAX_UPDATE:
        walk_children(walker, syntax, 0, USE_WHOLE);
        walk_target(walker, walker->frame, parts[0]);
        break;
    case SYNTAX_FOR:
        walk_target(walker, walker->frame, parts[0]);
        walk_children(walker, syntax, 1, USE_PART);
        break;
    case SYNTAX_CLAUSE: walk_clause(walker, syntax); break;
    case SYNTAX_COMPREHENSION: walk_comprehension(walker, syntax, use); break;
    case SYNTAX_LAMBDA:
    case SYNTAX_DEF:
    case SYNTAX_CLASS: walk_definition(walker, syntax); break;
    case SYNTAX_IMPORT: walk_import(walker, syntax); break;
    case SYNTAX_OTHER: walk_other(walker, syntax); break;
    case SYNTAX_RETURN: walk(walker, parts[0], USE_WHOLE); break;
    default: walk_children(walker, syntax, 0, use == USE_READ ? USE_READ : USE_WHOLE);
    }
}

static void walk(Walker *walker, const Syntax *syntax, UseExtent use) {
    if (!syntax)
        return;
    reader_spend(walker->reader, 1);
    walk_kind(walker, syntax, use);
}

/* Statements and loose functions */

static Walker walker_in(const Walker *outer, Scope *scope) {
    return (Walker){outer->reader, scope, outer->location, .bound.arena = outer->reader->context->arena,
                    .opened = outer->opened};
}

static void note_deferred(const Walker *walker, const NameFrame *frame) {
    LIST_FOR_EACH (mention, &frame->mentions)
        if ((*mention)->deferred)
            add_loose(walker, walker->scope, (*mention)->name, (*mention)->use, (*mention)->rebound);
}

/* Makes a function loose. Each walk is made twice, since the first finds the names that the second must not trust. */
static void walk_function(const Walker *outer, Object function, NameFrame *body) {
    Walker walker = walker_in(outer, function.scope ? function.scope : outer->scope);
    NameFrame frame;
    open_frame(&walker, &frame, NULL);
    for (int pass = 0; pass < 2; pass++)
        if (syntax_is_generator(function.definition))
            walk(&walker, function.definition, USE_WHOLE);
        else
            walk_body(&walker, body, function.definition);
    note_deferred(&walker, &frame);
}

static void open_members(const Walker *walker, const Scope *scope) {
    for (; scope; scope = scope->base)
        LIST_FOR_EACH (name, &scope->order)
            open_object(walker, scope_own(scope, *name), USE_WHOLE);
}

static void escape_function(const Walker *walker, Object function) {
    Map *met = &walker->reader->python.met;
    const void *key[] = {function.definition, function.scope};
    if (map_get_bytes(met, key, sizeof key))
        return;
    map_put_bytes(met, arena_copy(met->arena, key, sizeof key), sizeof key, met);
    walk_function(walker, function, &(NameFrame){0});
    open_members(walker, function.scope ? function.scope->defaults : NULL);
}

static void escape(const Walker *walker, Object object) {
    if (object.identity && object.identity->escaped)
        return;
    reader_spend(walker->reader, object.identity || object_has_items(object));
    if (object.identity) {
        object.identity->escaped = true;
        identity_change(walker->reader, object.identity, walker->location);
    }
    if (object.identity && object.identity->linked)
        LIST_PUSH(walker->reader->context->arena, walker->opened, *object.identity->linked);
    if (object_has_items(object))
        OBJECT_FOR_EACH (item, object)
            open_object(walker, *item, USE_WHOLE);
    else if (object.kind == OBJECT_CLASS && object.scope->path)
        forget_all(walker, object.scope);
    else if (object.kind == OBJECT_CLASS)
        open_members(walker, object.scope);
    else if (object.kind == OBJECT_CLOSURE || object.kind == OBJECT_MACRO)
        escape_function(walker, object);
    else if (object.kind == OBJECT_PATH && is_listed(object.path->name, WILDCARDS))
        add_loose(walker, walker->scope, NULL, USE_WHOLE, true);
}

static void apply_loose(const Walker *walker, const Loose *loose) {
    for (Scope *scope = loose->scope; scope && !loose->name; scope = scope->parent)
        forget_all(walker, scope);
    if (loose->name)
        open_object(walker, scope_visible(loose->scope, loose->name), loose->use);
    else
        open_object(walker, import_list_loaded(walker->reader), USE_WHOLE);
    if (loose->name && loose->rebound)
        forget(walker, home_of(loose->scope, loose->name), loose->name, NULL);
}

static void escape_opened(const Walker *walker) {
    while (walker->opened->count)
        escape(walker, walker->opened->items[--walker->opened->count]);
}

/* Forgets all that the loose functions could do if they ran. That may let more of them loose, so it is repeated. */
static void settle(const Walker *walker) {
    const Python *python = &walker->reader->python;
    escape_opened(walker);
    for (size_t met = SIZE_MAX; met != python->met.count;) {
        met = python->met.count;
        reader_spend(walker->reader, python->loose.count / VISITS_PER_STEP);
        for (size_t i = 0; i < python->loose.count; i++) {
            apply_loose(walker, python->loose.items[i]);
            escape_opened(walker);
        }
    }
}

static Walker walker_for(Reader *reader, Location location) {
    reader->python.opened.count = 0;
    return walker_in(&(Walker){reader, .location = location, .opened = &reader->python.opened}, reader->place.scope);
}

/* A script that is replaced by something made from it, as by a pass, is still read as it is written. */
static void forget_target(const Walker *walker, const Syntax *statement, const Mention *target, Complaint *complaint) {
    Scope *scope = walker->scope;
    Object old = scope_own(scope, target->name);
    forget(walker, scope, target->name, complaint);
    if (object_is_script(old) && !target->read && !syntax_holds(statement, old.location))
        LIST_PUSH(scope->names.arena, &scope->definitions,
                  (Definition){target->name, statement, scope_own(scope, target->name), .in_doubt = true});
}

static void skip(Reader *reader, const Syntax *syntax, UseExtent use, Complaint *complaint) {
    Walker walker = walker_for(reader, syntax->location);
    NameFrame frame;
    reader->python.skipped++;
    open_frame(&walker, &frame, NULL);
    for (int pass = 0; pass < 2; pass++)
        walk(&walker, syntax, use);
    note_deferred(&walker, &frame);
    LIST_FOR_EACH (item, &frame.mentions) {
        const Mention *mention = *item;
        open_object(&walker, scope_visible(walker.scope, mention->name), mention->use);
        if (mention->declaration)
            add_loose(&walker, home_of(walker.scope, mention->declaration == TOKEN_GLOBAL ? NULL : mention->name),
                      mention->name, USE_WHOLE, true);
    }
    /* The functions that the statement calls run before it binds its targets, so they are settled first. */
    settle(&walker);
    LIST_FOR_EACH (mention, &frame.mentions)
        if ((*mention)->bound)
            forget_target(&walker, syntax, *mention, complaint);
    if (walker.opened->count)
        settle(&walker);
}

void reach_skip(Reader *reader, const Syntax *syntax, Complaint *complaint) {
    skip(reader, syntax, USE_READ, complaint);
}

void reach_escape(Reader *reader, const Syntax *expression) {
    skip(reader, expression, USE_WHOLE, NULL);
}

void reach_escape_object(Reader *reader, Object object, Location location) {
    Walker walker = walker_for(reader, location);
    open_object(&walker, object, USE_WHOLE);
    settle(&walker);
}

void reach_old_values(Reader *reader, const Syntax *statement) {
    Walker walker = walker_for(reader, statement->location);
    NameFrame frame;
    open_frame(&walker, &frame, NULL);
    walk(&walker, statement, USE_READ);
    walker.opened->count = 0;
    LIST_FOR_EACH (mention, &frame.mentions)
        if ((*mention)->bound)
            open_object(&walker, scope_own(walker.scope, (*mention)->name), USE_WHOLE);
    escape_opened(&walker);
}

void reach_forget_changed(Reader *reader) {
    reader_spend(reader, reader->python.loose.count / VISITS_PER_STEP);
    LIST_FOR_EACH (item, &reader->python.loose) {
        const Loose *loose = *item;
        Object now = loose->first.kind ? scope_visible(loose->scope, loose->name) : (Object){0};
        bool is_same =
            now.kind == loose->first.kind && (now.location == loose->first.location || now.kind == OBJECT_PATH);
        if (!is_same && now.kind != OBJECT_FAULTY)
            scope_define(home_of(loose->scope, loose->name), loose->name,
                         (Object){.kind = OBJECT_FAULTY, .location = now.location});
    }
}
