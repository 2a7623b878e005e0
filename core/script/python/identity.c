/* The reader never changes an Object, but Python can change a list, a dictionary, an array or a class. So each of those
 * has an identity, which its aliases and views share, and which records the statement that may have changed it.
 *
 *     sizes = [2, 3]; alias = sizes
 *     shuffle(alias)                    # is not run, so a script that needs `sizes` is refused, naming this line */
#include "core/script/python/scope.h"

enum { ITEMS_PER_STEP = 64 };

Object identity_give(Reader *reader, Object object) {
    bool can_change = object.kind == OBJECT_LIST || object.kind == OBJECT_DICTIONARY || object.kind == OBJECT_ARRAY ||
                      object.kind == OBJECT_CLASS;
    if (can_change && !object.identity) {
        object.identity = ARENA_NEW(reader->context->arena, Identity, 1);
        object.identity->serial = reader->python.identities++;
    }
    return object;
}

/* How many changes there have been that would affect a lazy object. A generator also sees names being rebound. */
static uint64_t changes_seen(const Reader *reader, Laziness laziness) {
    return reader->python.changes + (laziness == LAZY_GENERATOR ? reader->python.rebindings : 0);
}

Object identity_make_lazy(Reader *reader, Object object, Laziness laziness) {
    object.identity = NULL;
    object = identity_give(reader, object);
    object.identity->laziness = laziness;
    object.identity->checked = changes_seen(reader, laziness);
    reader->python.has_lazy = true;
    return object;
}

void identity_link(Reader *reader, Object object, Object linked) {
    object.identity->linked = arena_copy(reader->context->arena, &linked, sizeof linked);
}

void identity_change(Reader *reader, Identity *identity, Location location) {
    if (identity->changed)
        return;
    identity->changed = location;
    reader->python.changes++;
}

static void require_fresh(Reader *reader, Identity *identity, const char *name) {
    if (identity->checked != changes_seen(reader, identity->laziness))
        CONTEXT_FAIL(reader->context,
                     "'%s' is computed only when it is used, from what may have changed since; make it a list", name);
    if (identity->laziness != LAZY_VIEW)
        identity->changed = reader->context->location;
}

/* Fails if the object or any part of it may have changed or been used up. Returns whether it can be used again,
 * which a lazy one cannot. */
static bool require_whole(Reader *reader, Object object, const char *name) {
    Identity *identity = object.identity;
    if (identity && identity->changed)
        FAIL(reader, identity->changed, "the script needs '%s', which %s", name,
             identity->laziness ? "is used up here; make it a list" : "Python code that is not run may change here");
    bool is_lazy = identity && identity->laziness, lasts = !is_lazy;
    if (is_lazy)
        require_fresh(reader, identity, name);
    else if (!object_has_items(object) || (identity && identity->checked == reader->python.changes + 1))
        return true;
    reader_spend(reader, 1 + object.count / ITEMS_PER_STEP);
    reader_descend(reader);
    OBJECT_FOR_EACH (item, object)
        lasts &= require_whole(reader, *item, name);
    reader->place.depth--;
    if (identity && lasts)
        identity->checked = reader->python.changes + 1;
    return lasts;
}

void identity_require(Reader *reader, Object object, const char *name) {
    if (reader->python.changes || reader->python.has_lazy)
        require_whole(reader, object, name);
}
