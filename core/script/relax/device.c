/* Devices. Types name the module's virtual ones as "KIND:NUMBER:SCOPE". */
#include "core/script/relax/relax.h"

#include <stdlib.h>
#include <string.h>

enum { VDEVICE_TARGET, VDEVICE_NUMBER, VDEVICE_SCOPE };
enum { GIVEN_KIND, DLPACK_CPU, DLPACK_CUDA };

static const char *target_kind(Arena *arena, const Node *target) {
    if (node_is(target, NODE_OPAQUE) && target->count)
        return target_kind(arena, argument_of(target, 0));
    if (node_is(target, NODE_DICTIONARY))
        return target_kind(arena, node_lookup(target, "kind"));
    const char *text = node_is(target, NODE_STRING) ? target->value.text : "";
    return text_starts_with(text, "nvidia/") ? "cuda" : arena_copy(arena, text, strcspn(text, " :"));
}

static bool is_device(const Node *node) {
    return node_is_opaque(node, "I.vdevice");
}

static Node *device_name(Context *context, const char *kind, long number, const char *scope) {
    return make_string(context, text_format(context->arena, "%s:%ld:%s", kind, number, scope));
}

/* The module's device that is `wanted`, or else the one of that kind and number; NULL if there is none. */
static Node *find_device(Context *context, const Node *devices, const Node *wanted, const char *kind, long number) {
    long seen = 0;
    if (!node_is(devices, NODE_LIST))
        return NULL;
    NODE_FOR_EACH (device, devices) {
        if (!is_device(*device) || strcmp(target_kind(context->arena, *device), kind))
            continue;
        if (wanted ? *device == wanted : seen == number)
            return device_name(context, kind, seen, (*device)->operands[VDEVICE_SCOPE]->value.text);
        seen++;
    }
    return NULL;
}

static Node *name_of_vdevice(Context *context, const Node *devices, const Node *device) {
    const char *kind = target_kind(context->arena, device);
    Node *found = find_device(context, devices, device, kind, 0);
    return found ? found
                 : device_name(context, kind, (long)device->operands[VDEVICE_NUMBER]->value.integer,
                               device->operands[VDEVICE_SCOPE]->value.text);
}

Node *as_device(Reader *reader, Object device) {
    Context *context = reader->context;
    const Node *devices = reader->place.module ? node_lookup(reader->place.module->infos, "vdevice") : NULL;
    if (device.kind == OBJECT_NODE && is_device(device.node))
        return name_of_vdevice(context, devices, device.node);
    Strings parts = text_split(context->arena, as_text(reader, device), ':');
    long number = parts.count > 1 ? strtol(parts.items[1], NULL, 10) : 0;
    bool is_position = !strcmp(parts.items[0], "vdevice") && node_is(devices, NODE_LIST);
    if (is_position && number >= 0 && number < devices->count && is_device(devices->operands[number]))
        return name_of_vdevice(context, devices, devices->operands[number]);
    Node *found = find_device(context, devices, NULL, parts.items[0], number);
    if (!found && devices)
        FAIL(reader, device.location, "the module's global infos have no vdevice '%s'", as_text(reader, device));
    return found ? found : device_name(context, parts.items[0], number, parts.count > 2 ? parts.items[2] : "global");
}

static Object call_vdevice(ScriptCall *call) {
    Reader *reader = call->reader;
    const Object *given = call->arguments;
    Node *number = make_index(call->context, given[1].kind ? as_integer(reader, given[1]) : 0);
    Node *scope = make_string(call->context, given[2].kind ? as_text(reader, given[2]) : "global");
    return object_node(
        make_opaque(call->context, "I.vdevice", DTYPE_VOID, NODES(as_data(reader, given[0]), number, scope)));
}

static Object call_lookup_vdevice(ScriptCall *call) {
    Reader *reader = call->reader;
    return object_string(text_format(call->context->arena, "%s:%s", as_text(reader, call->arguments[0]),
                                     object_format(reader, call->arguments[1])));
}

/* A device is DLPack's code for its kind, and a number. */
static Object call_device(ScriptCall *call) {
    Object kind = call->variant == GIVEN_KIND ? call->arguments[0] : object_integer(call->variant);
    Object number = call->arguments[call->variant == GIVEN_KIND];
    Node *parts[] = {as_data(call->reader, kind),
                     make_index(call->context, number.kind ? as_integer(call->reader, number) : 0)};
    return object_node(make_opaque(call->context, "R.device", DTYPE_VOID, parts, COUNT_OF(parts)));
}

const Builtin DEVICE_BUILTINS[] = {
    {"I.vdevice", "| target vdevice_id memory_scope", call_vdevice, 0},
    {"I.lookup_vdevice", "target_kind device_index", call_lookup_vdevice, 0},
    {"R.device", "dev_type | index", call_device, GIVEN_KIND},
    {"R.cpu", "| index", call_device, DLPACK_CPU},
    {"R.cuda", "| index", call_device, DLPACK_CUDA},
    {0},
};
