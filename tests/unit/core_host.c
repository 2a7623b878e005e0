/* Host programs: the memory plan of random graphs, and what a unit's stream must not depend on. */
#include "core/arithmetic/simplify.h"
#include "core/host/program.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

enum { MOST_TENSORS = 700 };

/* Tensor 0 is the parameter. Each other one is made by a kernel from two earlier ones, and the last is the result. */
typedef struct {
    Context *context;
    Node *size; /* The symbolic size. */
    size_t count;
    Node *tensors[MOST_TENSORS], *lengths[MOST_TENSORS];
    size_t last_use[MOST_TENSORS];
    NodeList statements;
    uint64_t seed;
} Graph;

static size_t pick(Graph *graph, size_t end) {
    graph->seed = graph->seed * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(graph->seed >> 33) % end;
}

static Node *byte_tensor(Context *context, const char *name, Node *length) {
    return make_typed_variable(context, name,
                               make_tensor_type(context, DTYPE_UINT(8), make_shape(context, &length, 1)));
}

static Node *kernel_storing(Context *context, int number) {
    Node *buffers[3];
    for (int i = 0; i < 3; i++)
        buffers[i] = make_buffer(context, "buffer", DTYPE_UINT(8), make_shape(context, NODES(make_index(context, 1))));
    Node *store =
        make_store(context, buffers[2], make_integer(context, DTYPE_UINT(8), number), NODES(make_index(context, 0)));
    return make_prim_func(context, make_list(context, buffers, 3), store);
}

static Graph *graph_create(Arena *arena, uint64_t seed) {
    Graph *graph = ARENA_NEW(arena, Graph, 1);
    Context *context = graph->context = context_create(diagnostics_create(arena));
    graph->size = make_bounded(context, "n", DTYPE_INDEX, make_index(context, 0), NULL);
    graph->tensors[graph->count++] = byte_tensor(context, "x", graph->size);
    graph->seed = seed;
    return graph;
}

static void graph_add(Graph *graph, Node *kernel, size_t a, size_t b, Node *length) {
    Context *context = graph->context;
    Node *output = graph->tensors[graph->count] = byte_tensor(context, "lv", length);
    graph->lengths[graph->count] = length;
    graph->last_use[a] = graph->last_use[b] = graph->last_use[graph->count] = graph->count;
    graph->count++;
    LIST_PUSH(context->arena, &graph->statements,
              MAKE(context, NODE_INVOKE, kernel,
                   make_list(context, NODES(graph->tensors[a], graph->tensors[b], output)),
                   make_list(context, NODES(output)), NULL));
}

static void graph_fill(Graph *graph, size_t count, size_t reach, bool is_symbolic) {
    Context *context = graph->context;
    Node *kernel = kernel_storing(context, 1), *n = graph->size;
    Node *scales[] = {make_index(context, 128), n, TIMES(n, n)};
    while (graph->count < count) {
        size_t power = is_symbolic ? pick(graph, 3) : 0, factor = 1 + pick(graph, power == 2 ? 4 : 500);
        size_t back = pick(graph, graph->count < reach ? graph->count : reach);
        graph_add(graph, kernel, graph->count - 1, graph->count - 1 - back, TIMES(scales[power], (int64_t)factor));
    }
}

static Program *graph_program(const Graph *graph) {
    Context *context = graph->context;
    Node *statements = make_node(context, NODE_SEQUENCE, graph->statements.items, graph->statements.count);
    Node *result = graph->tensors[graph->count - 1];
    Node *function = MAKE(context, NODE_FUNCTION, make_list(context, graph->tensors, 1), type_of(context, result), NULL,
                          MAKE(context, NODE_BODY, statements, result));
    Node *definition = MAKE(context, NODE_DEFINITION, make_named(context, NODE_GLOBAL, "main"), function);
    return program_create(context, MAKE(context, NODE_MODULE, make_list(context, &definition, 1), NULL, NULL),
                          STREAM_BARE, false);
}

typedef struct {
    Context *context;
    int64_t *locals;
} Machine;

static Node *load_local(void *state, Node *node) {
    const Machine *machine = state;
    if (node->kind != NODE_LOAD)
        return NULL;
    return make_index(machine->context, machine->locals[node->operands[LOAD_INDICES]->value.integer]);
}

/* Carries out the host code's integer stores. */
static int64_t *locals_for(const Graph *graph, const Program *program, int64_t size) {
    const ProgramFunction *function = program->functions.items[0];
    Machine machine = {graph->context, ARENA_NEW(graph->context->arena, int64_t, function->local_count)};
    machine.locals[function->symbols.items[0].local] = size;
    NodeList stores = node_collect(graph->context, program->units.items[function->unit].function, NODE_STORE);
    LIST_FOR_EACH (store, &stores) {
        Node *value = node_rewrite(graph->context, (*store)->operands[STORE_VALUE],
                                   &(Rewriter){.before = load_local, .state = &machine});
        machine.locals[(*store)->operands[STORE_INDICES]->value.integer] =
            simplify(graph->context, value)->value.integer;
    }
    return machine.locals;
}

/* Checks that tensors that live together lie apart, and returns the workspace over the largest live set. */
static double check_plan(const Graph *graph, const Program *program, int64_t size) {
    const ProgramFunction *function = program->functions.items[0];
    const int64_t *locals = locals_for(graph, program, size);
    int64_t total = locals[function->workspace.offset] + function->workspace.constant, largest = 1;
    int64_t starts[MOST_TENSORS], ends[MOST_TENSORS];
    size_t tensor = 0;
    LIST_FOR_EACH (step, &function->steps) {
        if (step->action != TENON_ACTION_KERNEL || ++tensor == graph->count - 1)
            continue;
        TenonOperand place = function->operands.items[step->first_operand + 2].operand;
        Node *length =
            node_replace(graph->context, graph->lengths[tensor], graph->size, make_index(graph->context, size));
        int64_t live = simplify(graph->context, length)->value.integer;
        starts[tensor] = locals[place.offset] + place.constant;
        ends[tensor] = starts[tensor] + live;
        assert_int_equal(starts[tensor] % TENON_ALIGNMENT, 0);
        assert_true(starts[tensor] >= 0 && ends[tensor] <= total);
        for (size_t other = 1; other < tensor; other++) {
            if (graph->last_use[other] < tensor)
                continue;
            assert_true(ends[other] <= starts[tensor] || ends[tensor] <= starts[other]);
            live += ends[other] - starts[other];
        }
        largest = live > largest ? live : largest;
    }
    return (double)total / (double)largest;
}

static void static_plans_are_tight(void **state) {
    for (uint64_t seed = 0; seed < 40; seed++) {
        Graph *graph = graph_create(*state, seed);
        graph_fill(graph, 200, 2 + seed % 12, false);
        assert_true(check_plan(graph, graph_program(graph), 0) <= 1.2);
    }
}

static void symbolic_plans_hold_for_all_sizes(void **state) {
    for (uint64_t seed = 0; seed < 20; seed++) {
        Graph *graph = graph_create(*state, seed);
        graph_fill(graph, 60, 2 + seed % 6, true);
        const Program *program = graph_program(graph);
        assert_true(check_plan(graph, program, 128) <= 1.2);
        for (int64_t size = 0; size < 100000; size = 7 * size + 1)
            check_plan(graph, program, size);
    }
}

/* Some tensors are fixed, some grow with the length and some with its square, so the best order differs. */
static void symbolic_plans_are_tight_at_short_and_long_lengths(void **state) {
    double worst = 0;
    for (uint64_t seed = 0; seed < 20; seed++) {
        Graph *graph = graph_create(*state, seed);
        graph_fill(graph, 12, 3, true);
        const Program *program = graph_program(graph);
        for (int64_t size = 16; size <= 1024; size *= 2)
            worst = fmax(worst, check_plan(graph, program, size));
    }
    assert_true(worst <= 1.25);
}

static void hundreds_of_live_tensors_lie_apart(void **state) {
    Graph *graph = graph_create(*state, 1);
    Node *kernel = kernel_storing(graph->context, 1);
    for (size_t i = 1; i < MOST_TENSORS; i++)
        graph_add(graph, kernel, i - 1, i > MOST_TENSORS / 2 ? MOST_TENSORS - i : 0, make_index(graph->context, 640));
    assert_true(check_plan(graph, graph_program(graph), 0) <= 1.2);
}

static Hash host_hash(Arena *arena, uint64_t seed, size_t count) {
    Graph *graph = graph_create(arena, seed);
    graph_fill(graph, count, 5, false);
    graph_add(graph, kernel_storing(graph->context, (int)seed), 0, count - 1, make_index(graph->context, 4));
    const Program *program = graph_program(graph);
    return program->units.items[program->functions.items[0]->unit].hash;
}

static void static_graphs_share_their_host_code(void **state) {
    assert_true(hash_equal(host_hash(*state, 2, 10), host_hash(*state, 3, 600)));
}

static void equal_kernels_are_one_unit(void **state) {
    Graph *graph = graph_create(*state, 0);
    for (int i = 0; i < 6; i++)
        graph_add(graph, kernel_storing(graph->context, i % 2), 0, graph->count - 1, make_index(graph->context, 4));
    assert_int_equal(graph_program(graph)->units.count, 3);
}

static int start(void **state) {
    *state = arena_create();
    return 0;
}

static int finish(void **state) {
    arena_destroy(*state);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(static_plans_are_tight),
        cmocka_unit_test(symbolic_plans_hold_for_all_sizes),
        cmocka_unit_test(symbolic_plans_are_tight_at_short_and_long_lengths),
        cmocka_unit_test(hundreds_of_live_tensors_lie_apart),
        cmocka_unit_test(static_graphs_share_their_host_code),
        cmocka_unit_test(equal_kernels_are_one_unit),
    };
    return cmocka_run_group_tests(tests, start, finish);
}
