/* `object.name`: the members of modules and classes, and the fields and methods of values. */
#include "core/script/python/scope.h"
#include "core/script/relax/relax.h"
#include "core/script/tir/tir.h"

#include <string.h>

static _Noreturn void fail_missing(Reader *reader, Object object, const char *type, const char *name) {
    static const char *const FIELDS[] = {"shape", "dtype", "ndim", "strides", "elem_offset", "struct_info", "data"};
    Arena *arena = reader->context->arena;
    Suggestion suggestion = {.wanted = name};
    if (object.kind == OBJECT_NODE && !text_is_among(name, FIELDS, COUNT_OF(FIELDS)))
        suggestion_consider_all(&suggestion, FIELDS, COUNT_OF(FIELDS));
    path_consider_members(&suggestion, text_format(arena, "%s.", type));
    CONTEXT_FAIL(reader->context, "%s has no attribute '%s'%s", object_describe(reader, object), name,
                 suggestion_text(arena, &suggestion));
}

/* A method is the builtin named TYPE.NAME, with the object as its first argument. */
static Object method_of(Reader *reader, Object object, const char *type, const char *name) {
    Object method = path_member(reader, path_object(reader, type).path, name);
    if (!method.path->builtin.call)
        fail_missing(reader, object, type, name);
    return object_sequence(reader, OBJECT_METHOD, OBJECTS(method, object));
}

static Object field_or_method(Reader *reader, Object field, Object object, const char *type, const char *name) {
    return field.kind ? field : method_of(reader, object, type, name);
}

static Object node_attribute(Reader *reader, Object object, const char *name) {
    if (object.node->kind == NODE_BUFFER)
        return field_or_method(reader, buffer_attribute(reader, object.node, name), object, "T.Buffer", name);
    Object field = type_attribute(reader, relax_settle(reader, object).node, name);
    return field_or_method(reader, field, object, object.kind == OBJECT_ARRAY ? "np.ndarray" : "T.Expr", name);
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

/* Records, such as `np.iinfo` gives, are dictionaries whose keys start with a dot. */
static Object record_field(Reader *reader, Object record, const char *name) {
    return dictionary_lookup(reader, record, object_string(text_format(reader->context->arena, ".%s", name)));
}

Object object_attribute(Reader *reader, Object object, const char *name) {
    switch (object.kind) {
    case OBJECT_PATH: return path_member(reader, object.path, name);
    case OBJECT_MODULE: return module_member(reader, object.module, name);
    case OBJECT_NODE:
    case OBJECT_LOCAL:
    case OBJECT_ARRAY: return node_attribute(reader, object, name);
    case OBJECT_STRING: return field_or_method(reader, dtype_attribute(object.text, name), object, "str", name);
    case OBJECT_CLASS:
        if (object.scope->path)
            return scope_use(reader, import_member(reader, object.scope, name), name);
        return field_or_method(reader, scope_use(reader, scope_own(object.scope, name), name), object, "object", name);
    case OBJECT_DICTIONARY: return field_or_method(reader, record_field(reader, object, name), object, "dict", name);
    default: return method_of(reader, object, "object", name);
    }
}
