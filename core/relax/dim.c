/* Parses `--dim`, and applies it to the sizes of a signature. */
#include "core/relax/dim.h"

#include "core/ir/make.h"
#include "core/support/integer.h"
#include "core/support/spelling.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static const char *parse_size(const char *text, int64_t *size) {
    char *rest;
    errno = 0;
    *size = strtoll(text, &rest, 10);
    return *text >= '0' && *text <= '9' && !errno ? rest : NULL;
}

bool dim_parse(Arena *arena, const char *argument, Dim *dim) {
    const char *equals = strchr(argument, '=');
    const char *rest = equals && equals > argument ? parse_size(equals + 1, &dim->low) : NULL;
    if (!rest)
        return false;
    dim->is_used = false;
    dim->name = arena_copy(arena, argument, (size_t)(equals - argument));
    dim->high = dim->low;
    rest = text_starts_with(rest, "..") ? parse_size(rest + 2, &dim->high) : rest;
    return rest && !*rest && dim->low <= dim->high;
}

static void note_name(DimList *dims, const char *name) {
    if (dims->name_count < COUNT_OF(dims->names) && !text_is_among(name, dims->names, dims->name_count))
        dims->names[dims->name_count++] = name;
}

/* False if no Dim has the range's name. */
static bool narrow(DimList *dims, Dim *range) {
    bool found = false;
    for (size_t i = 0; dims && i < dims->given.count; i++) {
        Dim *dim = &dims->given.items[i];
        note_name(dims, range->name);
        if (strcmp(dim->name, range->name))
            continue;
        found = dim->is_used = true;
        range->low = integer_maximum(range->low, dim->low);
        range->high = integer_minimum(range->high, dim->high);
    }
    return found;
}

void dims_require_used(Diagnostics *diagnostics, const DimList *dims) {
    Strings names = {(const char **)dims->names, dims->name_count, 0};
    LIST_FOR_EACH (dim, &dims->given)
        if (!dim->is_used)
            diagnostics_fail(diagnostics, NO_LOCATION, "--dim %s: the model has no symbolic size of that name%s",
                             dim->name, choices_text(diagnostics->arena, dim->name, "sizes", &names));
}

static _Noreturn void fail_empty(Context *context, Dim stated, Dim narrowed) {
    const char *rule =
        narrowed.low > stated.high   ? text_format(context->arena, "; it is at most %lld", (long long)stated.high)
        : narrowed.high < stated.low ? text_format(context->arena, "; it is at least %lld", (long long)stated.low)
                                     : "";
    CONTEXT_FAIL(context, "the bounds of '%s' in the function's attributes and in --dim leave it no value%s",
                 stated.name, rule);
}

Node *dims_make_size(Context *context, DimList *dims, Dim range, DataType dtype, bool may_be_constant) {
    Dim stated = range;
    bool is_narrowed = narrow(dims, &range);
    if (range.low > range.high)
        fail_empty(context, stated, range);
    if (range.low != INT64_MIN && dtype_wrap(dtype, range.low) != range.low)
        CONTEXT_FAIL(context, "the bound %lld of '%s' does not fit in %s", (long long)range.low, range.name,
                     dtype_name(dtype).text);
    Node *low = range.low == INT64_MIN ? NULL : make_integer(context, dtype, range.low);
    if (is_narrowed && range.low == range.high && may_be_constant)
        return low;
    bool has_end = range.high < INT64_MAX && dtype_wrap(dtype, range.high + 1) == range.high + 1;
    return make_bounded(context, range.name, dtype, low, has_end ? make_integer(context, dtype, range.high + 1) : NULL);
}
