/* C's names for types and variables. A script's names are kept wherever C and its headers allow. Otherwise `lv.1`
 * becomes `lv_1`, `exp` becomes `vexp_`, and a second `i` in scope becomes `i1`. */
#include "core/ir/intrinsic.h"
#include "core/support/identifier.h"
#include "targets/c/writer.h"
#include "targets/lower/common.h"
#include "targets/lower/frame.h"

#include <ctype.h>
#include <string.h>

/* What a kernel's text has in scope beyond what a header's has. */
static const char *const RESERVED_PREFIXES[] = {"d_", "rint", "sched_", "st_", "tenon"};

const char *c_identifier(Arena *arena, const char *name, const char *fallback) {
    enum { LONGEST = 48 };
    Text text = {.arena = arena};
    for (const char *next = name ? name : ""; *next && text.size < LONGEST; next++)
        if (isalpha((unsigned char)*next) || (text.size && isdigit((unsigned char)*next)))
            text_write(&text, next, 1);
        else if (text.size && text.data[text.size - 1] != '_')
            text_append(&text, "_");
    return text.size ? text_string(&text) : fallback;
}

const char *c_string(Arena *arena, const char *text) {
    Text literal = {.arena = arena};
    text_append(&literal, "\"");
    for (const unsigned char *next = (const unsigned char *)text; *next; next++)
        if (*next < ' ' || *next > '~')
            text_print(&literal, "\\%03o", *next);
        else
            text_print(&literal, "%s%c", strchr("\"\\?", *next) ? "\\" : "", *next);
    text_append(&literal, "\"");
    return text_string(&literal);
}

const char *c_type(DataType dtype) {
    static const char *const INTEGERS[][4] = {{"int8_t", "int16_t", "int32_t", "int64_t"},
                                              {"uint8_t", "uint16_t", "uint32_t", "uint64_t"}};
    if (dtype_is_void(dtype))
        return "void";
    if (dtype.code == TYPE_HANDLE || dtype.code == TYPE_BOOL)
        return dtype.code == TYPE_HANDLE ? "void*" : "bool";
    if (dtype.code == TYPE_FLOAT && dtype.bits > 16)
        return dtype.bits == 32 ? "float" : "double";
    return INTEGERS[dtype.code != TYPE_INT][__builtin_ctz(dtype.bits / 8U)];
}

const char *c_stored_type(DataType dtype) {
    return dtype.code == TYPE_BOOL ? "uint8_t" : c_type(dtype);
}

const char *c_variable_type(Arena *arena, const Node *variable) {
    const Node *type = variable->operands[VARIABLE_TYPE];
    if (!node_is(type, NODE_POINTER_TYPE))
        return variable->dtype.lanes > 1 ? c_vector_type(arena, variable->dtype) : c_type(variable->dtype);
    if (has_scope(variable, SCOPE_FRAME))
        return "TenonFrame*";
    if (has_scope(variable, SCOPE_ARGUMENTS))
        return "const TenonWord*";
    return has_scope(variable, SCOPE_WORDS) ? "TenonWord*" : text_format(arena, "%s*", c_stored_type(type->dtype));
}

/* Whether a variable of that name would hide a function of libm that a kernel calls. */
static bool names_intrinsic(const char *name) {
    for (int i = 0; i < INTRINSIC_COUNT; i++) {
        const char *function = intrinsic_name((Intrinsic)i);
        if (text_starts_with(name, function) && (!name[strlen(function)] || !strcmp(name + strlen(function), "f")))
            return true;
    }
    return false;
}

static bool is_reserved(const char *name) {
    for (size_t i = 0; i < COUNT_OF(RESERVED_PREFIXES); i++)
        if (text_starts_with(name, RESERVED_PREFIXES[i]))
            return true;
    return names_intrinsic(name) || text_ends_with(name, "_t") || identifier_may_be_macro(name) ||
           identifier_is_reserved(name);
}

Local *c_declare(CWriter *writer, const Node *variable) {
    Arena *arena = writer->context->arena;
    const char *stem = c_identifier(arena, variable->name, variable->dtype.code == TYPE_HANDLE ? "buffer" : "t");
    const char *name = stem;
    if (is_reserved(stem))
        name = stem = text_format(arena, "v%s_", stem);
    /* The last number given to a stem is remembered, so that finding a free name takes no search. */
    size_t *number = map_get_string(&writer->taken, stem);
    while (map_get_string(&writer->taken, name) || is_reserved(name)) {
        if (!number)
            map_put_string(&writer->taken, stem, number = ARENA_NEW(arena, size_t, 1));
        name =
            text_format(arena, "%s%s%zu", stem, isalpha((unsigned char)stem[strlen(stem) - 1]) ? "" : "_", ++*number);
    }
    map_put_string(&writer->taken, name, ARENA_NEW(arena, size_t, 1));
    Local *local = ARENA_NEW(arena, Local, 1);
    *local = (Local){variable, name, .hidden = map_get(&writer->locals, variable), .older = writer->latest};
    map_put(&writer->locals, variable, local);
    return writer->latest = local;
}

void c_leave_scope(CWriter *writer, const Local *mark) {
    for (; writer->latest != mark; writer->latest = writer->latest->older) {
        const Local *local = writer->latest;
        map_put(&writer->locals, local->variable, local->hidden);
        map_put_string(&writer->taken, local->name, NULL);
        if (!local->is_read && local->line)
            writer->lines.items[local->line] =
                text_format(writer->context->arena, "%*s(void)%s;", 4 * local->depth, "", local->name);
    }
}
