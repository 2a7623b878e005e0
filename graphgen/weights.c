/* A weight is computed in another process, from a *job* that describes it. A stream (core/ir/stream.h) leaves CONSTANTs
 * and FOLDs out, so the job spells them as nested LISTs, and is the stream of those:
 *
 *     FOLD(pack, w)    =>    [its size, pack, [[w's size, "HASH.data", "model.safetensors", w's offset]]]
 */
#include "graphgen/weights.h"

#include "core/arithmetic/evaluate.h"
#include "core/ir/make.h"
#include "core/ir/print.h"
#include "core/ir/tensor.h"
#include "core/ir/walk.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <time.h>

enum { LARGE_SOURCE = 128 << 20, SWEEP_NANOSECONDS = 10 * 1000 * 1000 };

/* The operands of the LIST for a FOLD: its size in bytes, its function, and a LIST of the jobs of its arguments. */
enum { JOB_SIZE, JOB_FUNCTION, JOB_ARGUMENTS };

/* For a CONSTANT, these follow the size. Its name starts with its hash. With no path, it is the member of that name. */
enum { JOB_NAME = JOB_FUNCTION, JOB_PATH, JOB_OFFSET };

uint64_t weight_size(const Node *constant) {
    if (constant->kind == NODE_CONSTANT)
        return constant->value.tensor->bytes.size;
    const Node *type = constant->operands[FOLD_TYPE];
    uint64_t size = (uint64_t)dtype_bytes(type->dtype);
    NODE_FOR_EACH (extent, type_shape(type))
        size *= (uint64_t)(*extent)->value.integer;
    return size;
}

static WalkStep find_name(void *state, Node *node) {
    const char **name = state;
    if (node->kind == NODE_CONSTANT && (*name = node->value.tensor->name))
        return WALK_ABORT;
    return node->kind == NODE_FOLD ? WALK_CONTINUE : WALK_PRUNE;
}

const char *weight_name(Context *context, Node *constant) {
    const char *name = NULL;
    if (!node_walk(context, constant, find_name, &name))
        return text_format(context->arena, "weight '%s'", name);
    return text_format(context->arena, "a constant %s", node_text(context, type_of(context, constant)));
}

typedef struct {
    Context *context;
    Members *members;
    Map *written;
} Describer;

static Node *describe_constant(void *state, Node *node) {
    Describer *describer = state;
    Context *context = describer->context;
    if (node->kind != NODE_CONSTANT)
        return node->kind == NODE_PRIM_FUNC ? node : NULL;
    const TensorData *tensor = node->value.tensor;
    const char *name = key_name(context->arena, tensor->hash, DATA_SUFFIX);
    if (!tensor->path && !map_get_string(describer->written, name)) {
        map_put_string(describer->written, name, node);
        LIST_PUSH(context->arena, describer->members, member_of(context->arena, name, tensor->bytes));
    }
    return MAKE(context, NODE_LIST, make_index(context, (int64_t)tensor->bytes.size), make_string(context, name),
                tensor->path ? make_string(context, tensor->path) : NULL, make_index(context, (int64_t)tensor->offset));
}

static Node *describe_fold(void *state, Node *node) {
    Context *context = ((Describer *)state)->context;
    if (node->kind != NODE_FOLD)
        return node;
    return MAKE(context, NODE_LIST, make_index(context, (int64_t)weight_size(node)), node->operands[FOLD_FUNCTION],
                make_list(context, node->operands + FOLD_ARGUMENTS, node->count - FOLD_ARGUMENTS));
}

void weight_describe(Context *context, const Task *task, Members *members, Map *written) {
    Describer describer = {context, members, written};
    Node *job =
        node_rewrite(context, task->constant, &(Rewriter){describe_constant, describe_fold, .state = &describer});
    Bytes bytes = stream_write(context, job, STREAM_BARE).bytes;
    LIST_PUSH(context->arena, members,
              member_of(context->arena, key_name(context->arena, task->key, JOB_SUFFIX), bytes));
}

typedef struct {
    Context *context;
    const Map *members;
    Map values; /* By job. */
} Computer;

typedef struct {
    Bytes bytes;
    size_t uses; /* By jobs that have yet to run. */
} JobResult;

static JobResult *value_of(Computer *computer, const Node *job) {
    JobResult *value = map_get(&computer->values, job);
    if (!value)
        map_put(&computer->values, job, value = ARENA_NEW(computer->context->arena, JobResult, 1));
    return value;
}

static bool is_fold(const Node *job) {
    return job->operands[JOB_FUNCTION]->kind == NODE_PRIM_FUNC;
}

static void count_uses(Computer *computer, const Node *job) {
    if (!value_of(computer, job)->uses++ && is_fold(job))
        NODE_FOR_EACH (argument, job->operands[JOB_ARGUMENTS])
            count_uses(computer, *argument);
}

/* A large source and its result must not both be resident, so the source's pages are dropped while it is read. */
typedef struct {
    Bytes source;
    pthread_t thread;
    atomic_bool stops;
} Sweeper;

static void *sweep(void *state) {
    Sweeper *sweeper = state;
    for (; !sweeper->stops; nanosleep(&(struct timespec){.tv_nsec = SWEEP_NANOSECONDS}, NULL))
        file_release(sweeper->source);
    return NULL;
}

static void stop_sweeping(void *state, size_t size) {
    Sweeper *sweeper = state;
    (void)size;
    sweeper->stops = true;
    pthread_join(sweeper->thread, NULL);
}

static void start_sweeping(Arena *arena, Bytes source) {
    Sweeper *sweeper = ARENA_NEW(arena, Sweeper, 1);
    sweeper->source = source;
    if (!pthread_create(&sweeper->thread, NULL, sweep, sweeper))
        arena_defer(arena, stop_sweeping, sweeper, 0);
}

static Bytes load(Computer *computer, const Node *job) {
    Diagnostics *diagnostics = computer->context->diagnostics;
    const char *name = job->operands[JOB_NAME]->value.text;
    const Member *member = map_get_string(computer->members, name);
    const char *path = job->operands[JOB_PATH] ? job->operands[JOB_PATH]->value.text : NULL;
    Bytes whole = path ? file_map(diagnostics, path) : member ? member_bytes(member) : (Bytes){"", 0};
    uint64_t offset = (uint64_t)job->operands[JOB_OFFSET]->value.integer;
    size_t size = (size_t)job->operands[JOB_SIZE]->value.integer;
    if (offset + size > whole.size || !text_starts_with(name, hash_digits(hash_bytes(whole.data + offset, size)).text))
        diagnostics_fail(diagnostics, NO_LOCATION, "%s changed during the build; build again", path ? path : name);
    if (size > LARGE_SOURCE)
        start_sweeping(diagnostics->arena, (Bytes){whole.data + offset, size});
    return (Bytes){whole.data + offset, size};
}

static Bytes compute(Computer *computer, const Node *job) {
    Context *context = computer->context;
    JobResult *value = value_of(computer, job);
    if (value->bytes.data)
        return value->bytes;
    if (!is_fold(job))
        return value->bytes = load(computer, job);
    const Node *inputs = job->operands[JOB_ARGUMENTS];
    Bytes *arguments = ARENA_NEW(context->arena, Bytes, inputs->count);
    for (size_t i = 0; i < inputs->count; i++)
        arguments[i] = compute(computer, inputs->operands[i]);
    size_t size = (size_t)job->operands[JOB_SIZE]->value.integer;
    char *result = arena_allocate_pages(context->arena, size);
    evaluate_fold(context, job->operands[JOB_FUNCTION], arguments, result);
    for (size_t i = 0; i < inputs->count; i++)
        if (!--value_of(computer, inputs->operands[i])->uses)
            file_release(arguments[i]);
    return value->bytes = (Bytes){result, size};
}

Bytes weight_compute(Context *context, Bytes job, const Map *members) {
    Computer computer = {.context = context, .members = members, .values.arena = context->arena};
    Node *root = stream_read(context, job);
    count_uses(&computer, root);
    return compute(&computer, root);
}
