/* Reads each weight once, for its hash and for what the planner needs to know of its values. The store keeps those
 * findings by the stamps of the files, so a later build reads no weight. */
#include "driver/compile/inventory.h"

#include "core/arithmetic/evaluate.h"
#include "core/ir/make.h"
#include "core/ir/tensor.h"
#include "core/plan/learned.h"
#include "driver/progress.h"
#include "driver/toolchain.h"

static bool is_zero(Bytes bytes) {
    size_t zeros = 0;
    while (zeros < bytes.size && !bytes.data[zeros])
        zeros++;
    return zeros == bytes.size;
}

static Finding examine(Arena *arena, const NamedArray *named) {
    const Array *array = &named->array;
    return (Finding){
        hash_combine(hash_string(named->name), hash_string(array_type_text(arena, array))),
        hash_bytes(array->bytes.data, array->bytes.size), narrowest_exact_dtype(array->dtype, array->bytes),
        looks_learned(array->dtype, array->bytes, array->rank ? (size_t)array->shape[0] : 0), is_zero(array->bytes)};
}

static Bytes examine_all(Inventory *inventory, NamedArrays arrays) {
    Text findings = {.arena = inventory->diagnostics->arena};
    LIST_FOR_EACH (named, &arrays) {
        progress_show("reading the weight", named->name);
        Finding finding = examine(findings.arena, named);
        text_write(&findings, &finding, sizeof finding);
        if (!named->is_decoded)
            file_release(named->array.bytes);
        inventory->bytes_hashed += named->array.bytes.size;
    }
    progress_clear();
    return text_bytes(&findings);
}

/* Whether no change to the files since they were mapped could have left their stamps as they were. */
static bool can_remember(const Inventory *inventory, MappedFile *const *files, size_t count) {
    for (size_t i = 0; inventory->store && i < count; i++)
        if (!files[i]->stamp.is_settled || !hash_equal(file_stamp(files[i]->path).hash, files[i]->stamp.hash))
            return false;
    return inventory->store;
}

Findings inventory_take(Inventory *inventory, MappedFile *const *files, size_t count, NamedArrays (*list)(void *state),
                        void *state) {
    Hash question = tenon_identity();
    for (size_t i = 0; i < count; i++)
        question = hash_combine(question, files[i]->stamp.hash);
    Bytes findings = can_remember(inventory, files, count) ? store_recall(inventory->store, question) : (Bytes){0};
    if (!findings.data) {
        findings = examine_all(inventory, list(state));
        if (can_remember(inventory, files, count))
            store_remember(inventory->store, question, findings.data, findings.size);
    }
    inventory->hash = hash_combine(inventory->hash, hash_bytes(findings.data, findings.size));
    return (Findings){(const Finding *)findings.data, findings.size / sizeof(Finding), 0};
}

Node *inventory_constant(const Inventory *inventory, Context *context, const NamedArray *named, const MappedFile *file,
                         const Finding *finding, Hash role) {
    const Array *array = &named->array;
    Node *sizes[MAXIMUM_RANK];
    for (int i = 0; i < array->rank; i++)
        sizes[i] = make_index(context, array->shape[i]);
    Node *type = make_tensor_type(context, array->dtype, make_shape(context, sizes, (size_t)array->rank));
    TensorData *tensor = ARENA_NEW(context->arena, TensorData, 1);
    *tensor = (TensorData){.bytes = array->bytes, .hash = finding->values, .name = named->name};
    if (inventory->is_replaceable) {
        tensor->role = role;
    } else {
        tensor->exact_in = finding->exact_in;
        tensor->looks_learned = finding->looks_learned;
        tensor->is_zero = finding->is_zero;
    }
    if (file) {
        /* With a store, the steps run in another folder. */
        tensor->path = inventory->store ? path_absolute(inventory->diagnostics, file->path) : file->path;
        tensor->offset = (uint64_t)(array->bytes.data - file->contents.data);
    }
    return node_create(context, NODE_CONSTANT, DTYPE_VOID, (NodeValue){.tensor = tensor}, NODES(type));
}
