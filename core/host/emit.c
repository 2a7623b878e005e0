/* Turns a trace's events into steps, and their scalars into the host code that computes them.
 *
 * A step's operand can only add locals and a constant, so any other expression gets a local and a line of host code.
 * That code is moved ahead of the steps as far as it can go, so that many steps form one run:
 *
 *     KERNEL f(x, n * m)           locals[a] = n * m; locals[b] = n / k; run 0
 *     KERNEL g(y, n / k)    =>     run 0:  KERNEL f(x, locals[a]); CHECK k != 0; KERNEL g(y, locals[b])
 *
 * Two invariants make that safe. Code never comes before a step that fills one of its inputs (`awaited`). And code
 * never traps: it divides by 1 in place of 0, and a CHECK step fails the call before the value is used (hazard.h). */
#include "core/host/trace.h"

#include "core/arithmetic/simplify.h"
#include "core/host/hazard.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"

typedef struct {
    Trace *trace;
    Context *context;
    ProgramFunction *function;
    const Event *event;
    Node *buffer;        /* The locals. */
    NodeList statements; /* Of the innermost region. */
    size_t run_start, next;
    size_t awaited;     /* Code that is added now needs the locals that the steps before this one have filled. */
    Map locals;         /* The local that holds each expression. */
    Map guarded[2];     /* The expressions that have their CHECKs: as a plain scalar [0], and as a size [1]. */
    Map checked;        /* The conditions of those CHECKs. */
    Map computed;       /* The expressions, and their parts, for which there is code. */
    StorageList *dying; /* For each event, the allocations that it is the last to use. */
    StorageList dead;   /* Those whose RELEASE waits for the end of an `if` or a loop. */
    StorageList owned;  /* The STORAGE_OWNED that are made in a loop. */
} HostEmitter;

/* Host code */

static Node *load_local(const HostEmitter *emitter, int32_t local) {
    return LOAD(emitter->buffer, make_index(emitter->context, local));
}

static Node *load_symbol(void *state, Node *node) {
    const HostEmitter *emitter = state;
    if (node->kind != NODE_VARIABLE)
        return NULL;
    return make_reinterpret(emitter->context, node->dtype, load_local(emitter, trace_local_of(emitter->trace, node)));
}

static Node *defuse(void *state, Node *node) {
    const HostEmitter *emitter = state;
    return hazard_defuse(emitter->context, node);
}

/* Code runs before the steps that check it, so it must not trap. */
static Node *host_expression(HostEmitter *emitter, Node *value) {
    return node_rewrite(emitter->context, value, &(Rewriter){.before = load_symbol, .after = defuse, .state = emitter});
}

/* Has the code run the steps up to `end`. */
static void add_run(HostEmitter *emitter, size_t end) {
    Context *context = emitter->context;
    NodeValue run = INTEGER_VALUE((int64_t)emitter->function->runs.count);
    Node *call = MAKE(context, NODE_CALL, node_create(context, NODE_SLOT, DTYPE_VOID, run, NULL, 0));
    LIST_PUSH(context->arena, &emitter->statements, MAKE(context, NODE_EVALUATE, call));
    LIST_PUSH(context->arena, &emitter->function->runs, emitter->run_start);
    emitter->run_start = end;
}

/* The first run is made even if it is empty, because a call that only measures the workspace stops there. */
static void end_run(HostEmitter *emitter) {
    if (!emitter->function->runs.count || emitter->run_start < emitter->function->steps.count)
        add_run(emitter, emitter->function->steps.count);
}

static void store_local(HostEmitter *emitter, int32_t local, Node *code) {
    Context *context = emitter->context;
    if (emitter->awaited > emitter->run_start)
        add_run(emitter, emitter->awaited);
    if (dtype_is_float(code->dtype))
        code = CAST(DTYPE_FLOAT(64), code);
    bool keeps_bits = dtype_is_float(code->dtype) || code->dtype.code == TYPE_HANDLE;
    code = keeps_bits ? make_reinterpret(context, DTYPE_INDEX, code) : CAST(DTYPE_INDEX, code);
    LIST_PUSH(context->arena, &emitter->statements,
              make_store(context, emitter->buffer, code, NODES(make_index(context, local))));
}

static int32_t local_with(HostEmitter *emitter, Node *value);

typedef struct {
    HostEmitter *emitter;
    const Node *whole;
} SubexpressionNamer;

/* Host code is not optimized, and a network's sizes are long chains with much in common. So a part that has been
 * computed before gets a local of its own. */
static Node *load_shared(void *state, Node *node) {
    enum { LEAST_SHARED_DEPTH = 3 };
    const SubexpressionNamer *sharing = state;
    HostEmitter *emitter = sharing->emitter;
    bool fits_word = dtype_equal(node->dtype, DTYPE_INDEX) || dtype_equal(node->dtype, DTYPE_BOOL);
    bool is_small = node->kind == NODE_VARIABLE || node->depth < LEAST_SHARED_DEPTH;
    if (is_small || node == sharing->whole || !fits_word)
        return load_symbol(emitter, node);
    if (map_get(&emitter->computed, node))
        return CAST(node->dtype, load_local(emitter, local_with(emitter, node)));
    map_put(&emitter->computed, node, node);
    return NULL;
}

static Node *defuse_shared(void *state, Node *node) {
    return defuse(((const SubexpressionNamer *)state)->emitter, node);
}

static void store_shared(HostEmitter *emitter, int32_t local, Node *value) {
    Rewriter rewriter = {.before = load_shared, .after = defuse_shared, .state = &(SubexpressionNamer){emitter, value}};
    store_local(emitter, local, node_rewrite(emitter->context, value, &rewriter));
    map_put(&emitter->computed, value, value);
}

/* The local that holds the value, which code computes unless one does already. */
static int32_t local_with(HostEmitter *emitter, Node *value) {
    if (value->kind == NODE_VARIABLE)
        return trace_local_of(emitter->trace, value);
    int32_t *local = trace_recall(&emitter->locals, value);
    if (!local) {
        local = ARENA_NEW(emitter->context->arena, int32_t, 1);
        *local = trace_locals(emitter->trace, 1);
        store_shared(emitter, *local, value);
        trace_remember(emitter->trace, &emitter->locals, value, local);
    }
    return *local;
}

/* Steps */

/* A step adds a constant itself, so values that differ only by one share a local. A float is its bits. */
static ProgramOperand scalar_operand(HostEmitter *emitter, Node *value) {
    ProgramOperand result = {.constant = -1};
    bool is_sum = value->kind == NODE_ADD && dtype_equal(value->dtype, DTYPE_INDEX);
    if (is_sum && value->operands[BINARY_RIGHT]->kind == NODE_INTEGER) {
        result.operand.constant = value->operands[BINARY_RIGHT]->value.integer;
        value = value->operands[BINARY_LEFT];
    }
    if (value->kind == NODE_INTEGER || value->kind == NODE_FLOAT)
        result.operand.constant = (int64_t)((uint64_t)result.operand.constant + (uint64_t)value->value.integer);
    else
        result.operand.offset = local_with(emitter, value);
    return result;
}

static ProgramOperand program_operand(HostEmitter *emitter, const Operand *operand) {
    const Storage *storage = operand->storage;
    Node *value = operand->value;
    for (; storage && storage->inside; storage = storage->inside)
        value = simplify(emitter->context, PLUS(value, storage->offset));
    ProgramOperand result = scalar_operand(emitter, value);
    if (storage && storage->kind == STORAGE_WEIGHT) {
        result.operand.base = TENON_LOCAL_WEIGHTS;
        result.constant = (int32_t)assembly_constant(emitter->trace->assembly, storage->constant);
    } else if (storage) {
        result.operand.base = storage->local;
    }
    return result;
}

static ProgramCost program_cost(HostEmitter *emitter, Cost cost) {
    if (node_is(cost.scale, NODE_INTEGER))
        return (ProgramCost){cost.factor * (double)cost.scale->value.integer, TENON_LOCAL_ZERO};
    return (ProgramCost){cost.factor, cost.scale ? local_with(emitter, cost.scale) : TENON_LOCAL_ZERO};
}

static bool can_measure(const HostEmitter *emitter, const Operand *operands, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!trace_can_measure(emitter->trace, operands[i].value))
            return false;
    return true;
}

/* The step has the current event's place in the script. */
static ProgramStep *add_step(HostEmitter *emitter, int action, size_t target, const Operand *operands, size_t count) {
    Arena *arena = emitter->context->arena;
    ProgramFunction *function = emitter->function;
    ProgramStep step = {.action = (TenonAction)action, .target = target, .operand_count = count};
    if (action == TENON_ACTION_CHECK && target & TENON_CHECK_MEASURED && !can_measure(emitter, operands, count))
        step.target -= TENON_CHECK_MEASURED;
    step.first_operand = function->operands.count;
    step.function = emitter->event->function;
    step.location = emitter->event->location;
    for (size_t i = 0; i < count; i++)
        LIST_PUSH(arena, &function->operands, program_operand(emitter, &operands[i]));
    LIST_PUSH(arena, &function->steps, step);
    return &function->steps.items[function->steps.count - 1];
}

#define OPERANDS(...) (Operand[]){__VA_ARGS__}, sizeof((Operand[]){__VA_ARGS__}) / sizeof(Operand)

/* Adds the steps that check that computing the value went well. */
static void guard(HostEmitter *emitter, Node *value, bool is_size) {
    Context *context = emitter->context;
    if (!value->count || value->kind == NODE_VARIABLE || trace_recall(&emitter->guarded[is_size], value))
        return;
    trace_remember(emitter->trace, &emitter->guarded[is_size], value, value);
    int hazard_count = is_size ? HAZARD_OVERFLOW + 1 : HAZARD_OVERFLOW;
    for (int hazard = 0; hazard < hazard_count; hazard++) {
        Node *safe = hazard_absence(context, hazard, value);
        if (!safe || trace_recall(&emitter->checked, safe))
            continue;
        trace_remember(emitter->trace, &emitter->checked, safe, safe);
        TenonCheck status = hazard == HAZARD_OVERFLOW ? TENON_CHECK_SIZE : TENON_CHECK_CONDITION;
        Operand sides[] = {{.value = safe}, {.value = make_bool(context, true)}};
        ProgramStep *check =
            add_step(emitter, TENON_ACTION_CHECK, status | TENON_CHECK_MEASURED, sides, COUNT_OF(sides));
        check->text = hazard_text(hazard);
    }
}

static void guard_operands(HostEmitter *emitter, const Event *event) {
    emitter->event = event;
    LIST_FOR_EACH (operand, &event->operands)
        guard(emitter, operand->value, operand->is_size);
}

static void emit_step(HostEmitter *emitter, const Event *event) {
    guard_operands(emitter, event);
    ProgramStep *step = add_step(emitter, event->kind, event->target, LIST_ITEMS(&event->operands));
    step->text = event->kind == TENON_ACTION_CALL ? NULL : event->text;
    step->operations = program_cost(emitter, event->operations);
    step->bytes = program_cost(emitter, event->bytes);
}

/* Events */

static void measure_results(HostEmitter *emitter) {
    LIST_FOR_EACH (result, &emitter->function->results) {
        result->size_locals = ARENA_NEW(emitter->context->arena, int32_t, result->rank > 0 ? result->rank : 0);
        for (int i = 0; i < result->rank; i++) {
            if (!result->sizes[i] || result->sizes[i]->kind == NODE_INTEGER)
                continue;
            guard(emitter, result->sizes[i], true);
            result->size_locals[i] = local_with(emitter, result->sizes[i]);
        }
    }
}

/* The first segment's area is the workspace, which holds the kernels' scratch memory too. */
static void emit_workspace(HostEmitter *emitter, const Storage *area) {
    add_step(emitter, TENON_ACTION_RESERVE, (size_t)area->local, OPERANDS({.value = area->bytes}));
    emitter->function->workspace = scalar_operand(emitter, area->bytes).operand;
    Storage *scratch = emitter->trace->scratch;
    if (scratch)
        add_step(emitter, TENON_ACTION_SCRATCH, 0,
                 OPERANDS({.storage = scratch, .value = make_index(emitter->context, 0)}, {.value = scratch->bytes}));
}

static void emit_area(HostEmitter *emitter, const Storage *area) {
    add_step(emitter, area->kind == STORAGE_GROWING ? TENON_ACTION_GROW : TENON_ACTION_ALLOCATE, (size_t)area->local,
             OPERANDS({.value = area->bytes}));
}

static void emit_segment(HostEmitter *emitter, const Event *event) {
    const Segment *segment = event->segment;
    bool is_first = segment == emitter->trace->segments.items[0];
    emitter->awaited = emitter->function->steps.count;
    /* Measuring runs the checks of the first run, so it must hold no later ones. */
    if (!is_first && !emitter->function->runs.count)
        end_run(emitter);
    LIST_FOR_EACH (definition, &segment->definitions)
        store_shared(emitter, trace_local_of(emitter->trace, definition->symbol), definition->value);
    LIST_FOR_EACH (check, &segment->checks)
        emit_step(emitter, *check);
    emitter->event = event;
    LIST_FOR_EACH (definition, &segment->definitions)
        guard(emitter, definition->value, false);
    if (is_first)
        measure_results(emitter);
    if (segment->area)
        (is_first ? emit_workspace : emit_area)(emitter, segment->area);
}

/* Gets a new tensor its memory and its first contents. One that lies inside no other storage is a result. */
static void emit_birth(HostEmitter *emitter, Storage *storage) {
    Context *context = emitter->context;
    if (!storage->inside) {
        storage->local = trace_locals(emitter->trace, 1);
        add_step(emitter, TENON_ACTION_CLAIM, (size_t)storage->local,
                 OPERANDS({.value = make_index(context, storage->result)}, {.value = storage->bytes}));
    }
    const Storage *holder = storage->inside;
    bool is_next_value = holder && holder->kind == STORAGE_CARRIED && holder == holder->carried->next;
    if (is_next_value && !holder->carried->bytes)
        add_step(emitter, TENON_ACTION_GROW, (size_t)holder->local, OPERANDS({.value = storage->bytes}));
    if (storage->source)
        add_step(emitter, TENON_ACTION_COPY, 0,
                 OPERANDS({.storage = storage, .value = make_index(context, 0)},
                          {.storage = storage->source->storage, .value = storage->source->offset},
                          {.value = storage->bytes}));
}

static void emit_external(HostEmitter *emitter, const Event *event) {
    Context *context = emitter->context;
    guard_operands(emitter, event);
    end_run(emitter);
    NodeList operands = {0};
    LIST_PUSH(context->arena, &operands, make_named(context, NODE_EXTERN, event->text));
    LIST_FOR_EACH (operand, &event->operands)
        LIST_PUSH(context->arena, &operands, host_expression(emitter, operand->value));
    store_local(emitter, (int32_t)event->target,
                node_create(context, NODE_CALL, DTYPE_INT(32), NO_VALUE, LIST_ITEMS(&operands)));
}

static void release(HostEmitter *emitter, const Storage *storage) {
    add_step(emitter, TENON_ACTION_RELEASE, (size_t)storage->local, NULL, 0);
}

/* Memory from before an `if` or a loop that dies inside it is released after it, whichever way it went. */
static void release_dead(HostEmitter *emitter, size_t event) {
    Arena *arena = emitter->context->arena;
    StorageList *dead = &emitter->dead;
    LIST_FOR_EACH (storage, &emitter->dying[event])
        LIST_PUSH(arena, dead, *storage);
    size_t kept = 0;
    LIST_FOR_EACH (storage, dead) {
        if ((*storage)->first < emitter->trace->region->start)
            dead->items[kept++] = *storage;
        else
            release(emitter, *storage);
    }
    dead->count = kept;
}

static Node *emit_region(HostEmitter *emitter, Region *region);

static void emit_conditional(HostEmitter *emitter, const Event *event) {
    Context *context = emitter->context;
    guard_operands(emitter, event);
    end_run(emitter);
    Node *condition = host_expression(emitter, event->operands.items[0].value);
    Node *then = emit_region(emitter, event->region);
    Node *otherwise = emit_region(emitter, emitter->trace->events.items[emitter->next++]->region);
    LIST_PUSH(context->arena, &emitter->statements, make_if(context, condition, then, otherwise));
    emitter->next++; /* The EVENT_END. */
}

static void emit_loop(HostEmitter *emitter, const Event *event) {
    Context *context = emitter->context;
    end_run(emitter);
    Node *body =
        make_sequence(context, NODES(emit_region(emitter, event->region), make_node(context, NODE_BREAK, NULL, 0)));
    LIST_PUSH(context->arena, &emitter->statements, MAKE(context, NODE_WHILE, make_bool(context, true), body));
    emitter->next++; /* The EVENT_END. */
}

/* A REPEAT skips the rest of the loop's body, and the RELEASEs in it, so it must free what this trip has allocated. */
static void emit_repeat(HostEmitter *emitter) {
    const Region *region = emitter->trace->region;
    size_t now = emitter->next - 1;
    LIST_FOR_EACH (storage, &emitter->owned) {
        bool is_of_trip = (*storage)->first >= region->loop->region->start && (*storage)->first < now;
        bool is_released = (*storage)->first >= region->start && (*storage)->last < now;
        if (is_of_trip && !is_released)
            release(emitter, *storage);
    }
    end_run(emitter);
    LIST_PUSH(emitter->context->arena, &emitter->statements, make_node(emitter->context, NODE_CONTINUE, NULL, 0));
}

/* Emits events up to the one that closes the region. */
static Node *emit_region(HostEmitter *emitter, Region *region) {
    Trace *trace = emitter->trace;
    NodeList outer = emitter->statements;
    emitter->statements = (NodeList){0};
    trace->region = region;
    region->is_open = true;
    while (emitter->next < trace->events.count) {
        const Event *event = emitter->event = trace->events.items[emitter->next];
        if (event->kind == EVENT_ELSE || event->kind == EVENT_END)
            break;
        emitter->next++;
        switch (event->kind) {
        case EVENT_SEGMENT: emit_segment(emitter, event); break;
        case EVENT_BIRTH: emit_birth(emitter, event->storage); break;
        case EVENT_IF: emit_conditional(emitter, event); break;
        case EVENT_LOOP: emit_loop(emitter, event); break;
        case EVENT_REPEAT: emit_repeat(emitter); break;
        case EVENT_EXTERNAL: emit_external(emitter, event); break;
        default: emit_step(emitter, event);
        }
        release_dead(emitter, emitter->next - 1);
    }
    LIST_FOR_EACH (event, &region->exit)
        emit_step(emitter, *event);
    end_run(emitter);
    Node *code = make_sequence(emitter->context, LIST_ITEMS(&emitter->statements));
    emitter->statements = outer;
    region->is_open = false;
    trace->region = region->outer;
    return code;
}

/* On entry the runtime uses the operands' array for the address range of each parameter and result, two items each. */
static size_t most_operands(const ProgramFunction *function) {
    size_t most = 2 * (function->parameter_count + function->results.count);
    LIST_FOR_EACH (step, &function->steps)
        most = step->operand_count > most ? step->operand_count : most;
    return most;
}

static void finish_tables(Trace *trace) {
    ProgramFunction *function = trace->function;
    LIST_PUSH(trace->arena, &function->runs, function->steps.count);
    function->most_operands = most_operands(function);
    if (!trace->assembly->is_for_gpu)
        function->workspace.constant += tenon_spilled_bytes(function->local_count + function->most_operands);
}

static void list_allocations(HostEmitter *emitter) {
    Trace *trace = emitter->trace;
    emitter->dying = ARENA_NEW(trace->arena, StorageList, trace->events.count);
    LIST_FOR_EACH (each, &trace->storages) {
        Storage *storage = *each;
        bool is_allocated = storage->kind == STORAGE_OWNED || storage->kind == STORAGE_GROWING;
        if (is_allocated && storage != trace->segments.items[0]->area)
            LIST_PUSH(trace->arena, &emitter->dying[storage->last], storage);
        if (storage->kind == STORAGE_OWNED && storage->region->loop)
            LIST_PUSH(trace->arena, &emitter->owned, storage);
    }
}

Node *trace_emit(Trace *trace) {
    Context *context = trace->context;
    Map empty = {.arena = trace->arena};
    HostEmitter emitter = {trace,
                           context,
                           trace->function,
                           .locals = empty,
                           .guarded = {empty, empty},
                           .checked = empty,
                           .computed = empty};
    /* The same extent for all, so that functions with the same code are one unit. */
    emitter.buffer =
        make_buffer(context, "locals", DTYPE_INDEX, make_shape(context, NODES(make_index(context, INT32_MAX))));
    list_allocations(&emitter);

    Node *body = emit_region(&emitter, trace->region);
    finish_tables(trace);
    Node *code = make_prim_func(context, make_list(context, NODES(emitter.buffer)), body);
    code->name = trace->function->name;
    return node_with(context, code, FUNCTION_ATTRIBUTES,
                     make_entry(context, NULL, ATTRIBUTE_RUNS_ONCE, make_bool(context, true)));
}
