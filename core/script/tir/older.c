/* Until 2026, assigning a name again made a new variable, which lasted to the end of its suite; since then it stores to
 * the old one. A function in the older spellings may have been written for either, so it is refused where they differ:
 *
 *     x = 1
 *     for i in T.serial(3):
 *         x = A[i]        # The same in both, as long as only this suite reads it.
 *     B[0] = x            # 1 then, and A[2] now. */
#include "core/script/tir/tir.h"

#include <string.h>

typedef struct {
    const Scope *scope;
    const Syntax *definition; /* The function or macro that made it. */
    Location made, last_read;
    LIST(Location) hidden; /* Where an inner suite has assigned its name. */
} OlderLocal;

/* Which spellings some text has. */
typedef struct {
    bool older, today;
} Spellings;

static bool is_member_of_t(const Syntax *syntax) {
    return syntax_is(syntax, SYNTAX_ATTRIBUTE) && syntax->children[0]->kind == SYNTAX_NAME &&
           text_is_among(syntax->children[0]->text, (const char *[]){"T", "tir"}, 2);
}

static void note_spelling(Spellings *spellings, const Syntax *syntax) {
    static const char *const OLDER[] = {"block",   "block_attr", "allocate",           "allocate_const", "realize",
                                        "LetStmt", "var",        "buffer_decl",        "buffer_var",     "Ptr",
                                        "load",    "store",      "preflattened_buffer"};
    if (is_member_of_t(syntax))
        spellings->older |= text_is_among(syntax->text, OLDER, COUNT_OF(OLDER));
    if (syntax->kind == SYNTAX_SUBSCRIPT && is_member_of_t(syntax->children[0])) {
        spellings->older |= !strcmp(syntax->children[0]->text, "Buffer");
        spellings->today |= !strcmp(syntax->children[0]->text, "let");
    }
    if (syntax->kind == SYNTAX_STRING)
        spellings->older |= syntax_raw(syntax).size > strlen("tir.") && text_starts_with(syntax->raw, "tir.");
    if (syntax->kind == SYNTAX_KEYWORD)
        spellings->today |= !strcmp(syntax->text, "s_tir");
    if (syntax->kind == SYNTAX_NAME && text_starts_with(syntax->text, "tvm.script.")) {
        spellings->older |= text_ends_with(syntax->text, ".tir");
        spellings->today |= text_ends_with(syntax->text, ".tirx");
    }
}

static void note_spellings(Reader *reader, Spellings *spellings, const Syntax *syntax) {
    reader_spend(reader, syntax->kind == SYNTAX_BINARY);
    note_spelling(spellings, syntax);
    SYNTAX_FOR_EACH (child, syntax)
        if (*child)
            note_spellings(reader, spellings, *child);
}

static Spellings spellings_of(Reader *reader, const Syntax *syntax) {
    Spellings *spellings = map_get(&reader->older, syntax);
    if (!spellings) {
        map_put(&reader->older, syntax, spellings = ARENA_NEW(reader->context->arena, Spellings, 1));
        note_spellings(reader, spellings, syntax);
    }
    return *spellings;
}

/* A function that does not tell is as old as its file. */
static bool is_older(Reader *reader) {
    Spellings spellings = spellings_of(reader, reader->place.function->syntax);
    if (!spellings.older && !spellings.today)
        spellings = spellings_of(reader, reader->python.tree->root);
    return spellings.older && !spellings.today;
}

static _Noreturn void fail_differing(Reader *reader, Location assigned) {
    FAIL(reader, assigned,
         "this function has spellings from before 2026, when this assignment made a new variable; today it stores to "
         "the old one, which gives another result. Use another name, or say @T.prim_func(s_tir=True) to store");
}

/* The statement of a suite that holds the place, or NULL. */
static const Syntax *statement_at(const Syntax *suite, Location place) {
    size_t low = 0, high = suite ? suite->count : 0;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (suite->children[middle]->location <= place)
            low = middle + 1;
        else
            high = middle;
    }
    return low && syntax_holds(suite->children[low - 1], place) ? suite->children[low - 1] : NULL;
}

static const Syntax *suite_at(const Syntax *statement, Location place) {
    SYNTAX_FOR_EACH (child, statement)
        if (syntax_is(*child, SYNTAX_SUITE) && syntax_holds(*child, place))
            return *child;
    return NULL;
}

/* Whether a read may come after an assignment while the local lasts: in a loop's next trip, or later in the text. */
static bool may_follow(const OlderLocal *local, Location assigned, Location read) {
    if (!syntax_holds(local->definition, assigned) || !syntax_holds(local->definition, read))
        return true;
    const Syntax *suite = local->definition->children[DEF_BODY];
    for (const Syntax *statement; (statement = statement_at(suite, assigned)) && syntax_holds(statement, read);) {
        suite = suite_at(statement, assigned);
        const Syntax *other = suite_at(statement, read);
        bool repeats = statement->kind == SYNTAX_WHILE || (statement->kind == SYNTAX_FOR && other);
        if (repeats && !syntax_holds(statement, local->made))
            return true;
        if (other != suite || !suite)
            return false;
    }
    return read > assigned;
}

void older_note_local(Reader *reader, const Syntax *name, Object local) {
    OlderLocal record = {reader->place.scope, reader->place.run->definition, .made = name->location};
    if (is_older(reader))
        map_put(&reader->older, local.node, arena_copy(reader->context->arena, &record, sizeof record));
}

void older_note_read(Reader *reader, Object value, Location location) {
    OlderLocal *local = map_get(&reader->older, value.node);
    if (!local)
        return;
    local->last_read = location;
    reader_spend(reader, local->hidden.count);
    LIST_FOR_EACH (assigned, &local->hidden)
        if (may_follow(local, *assigned, location))
            fail_differing(reader, *assigned);
}

bool older_makes_variable(Reader *reader, const Syntax *name, Object existing) {
    if (existing.kind != OBJECT_LOCAL && is_older(reader))
        fail_differing(reader, name->location);
    OlderLocal *local = map_get(&reader->older, existing.node);
    if (!local)
        return false;
    if (local->scope == reader->place.scope) {
        local->hidden.count = 0;
        return false;
    }
    if (local->last_read && may_follow(local, name->location, local->last_read))
        fail_differing(reader, name->location);
    LIST_PUSH(reader->context->arena, &local->hidden, name->location);
    return true;
}
