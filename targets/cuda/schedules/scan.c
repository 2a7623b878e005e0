/* Runs a scan, such as a cumulative sum, on a block of threads. The block takes its line in rounds, with an element
 * for each thread. Shuffles and shared memory tell each thread the running value just before its element, and the
 * thread then runs the loop's own body:
 *
 *     carried = 0                            running = 0
 *     for i in range(n):                     for each round, with i = round * threads + thread:
 *         total = carried + x[i]       ->        carried = running + x of the round's earlier threads
 *         y[i] = total                           running += x of all its threads
 *         carried = total                        if i < n: the loop's body
 */
#include "core/ir/notation.h"
#include "targets/cuda/schedules/lines.h"
#include "targets/cuda/schedules/schedule.h"

enum { LONG_LINE = 8192, SCAN_THREADS = 256, MANY_LINES = 8192 };

/* The parts of a statement of this form:
 *
 *     allocate carried; carried = initial
 *     for position: total = carried OP term; other stores...; carried = total
 */
typedef struct {
    Context *context;
    Node *allocation, *loop;
    Node *carried, *initial, *term;
    NodeKind combiner;
} Scan;

static Node *open_single_trips(void *state, Node *node) {
    Context *context = state;
    if (node->kind == NODE_SEQUENCE)
        return make_sequence(context, node->operands, node->count);
    if (node->kind != NODE_FOR || !node_is_integer(simplify(context, loop_trips(node)), 1) ||
        body_cuts_trip(context, node->operands[FOR_BODY]))
        return node;
    return lower_specialize(context, node->operands[FOR_BODY], node->operands[FOR_VARIABLE], node->operands[FOR_START]);
}

/* The trips must be tied together by nothing but the running value, and write elements of their own. */
static bool has_plain_stores(const Scan *scan, const Node *body) {
    Context *context = scan->context;
    NodeList loads = loads_in(context, scan->loop);
    for (size_t i = 1; i + 1 < body->count; i++) {
        Node *store = body->operands[i];
        if (store->kind != NODE_STORE || store->summary & HAS_CALL ||
            store->operands[STORE_BUFFER]->operands[BUFFER_DATA])
            return false;
        Node *stride =
            stride_of(context, offset_of(context, element_of(context, store)), scan->loop->operands[FOR_VARIABLE]);
        LIST_FOR_EACH (load, &loads)
            if ((*load)->operands[LOAD_BUFFER] == store->operands[STORE_BUFFER] ||
                (*load)->operands[LOAD_BUFFER]->operands[BUFFER_DATA])
                return false;
        if (!stride || node_is_integer(stride, 0))
            return false;
    }
    return true;
}

/* Whether the loop's body starts by combining the running value with a term, and ends by keeping the result. */
static bool find_update(Scan *scan, const Node *body) {
    const Node *first = item_of(body, 0), *last = body->operands[body->count - 1];
    if (first->kind != NODE_BIND || last->kind != NODE_STORE)
        return false;
    bool keeps_total = last->operands[STORE_VALUE] == first->operands[BIND_VARIABLE];
    if (!keeps_total || element_of(scan->context, last) != scan->carried)
        return false;
    const Node *update = first->operands[BIND_VALUE];
    if (!is_combiner(update->kind) || update->operands[BINARY_LEFT] != scan->carried)
        return false;
    scan->combiner = update->kind;
    scan->term = update->operands[BINARY_RIGHT];
    return !(scan->term->summary & HAS_CALL) &&
           !node_uses(scan->context, scan->term, scan->allocation->operands[ALLOCATE_BUFFER]);
}

static bool find_scan(Scan *scan, const Node *whole) {
    Context *context = scan->context;
    if (whole->kind != NODE_SEQUENCE || whole->count != 3)
        return false;
    bool starts_cell = item_of(whole, 0)->kind == NODE_ALLOCATE && item_of(whole, 1)->kind == NODE_STORE;
    if (!starts_cell || item_of(whole, 2)->kind != NODE_FOR)
        return false;
    scan->allocation = item_of(whole, 0);
    scan->carried = element_of(context, item_of(whole, 1));
    scan->initial = item_of(whole, 1)->operands[STORE_VALUE];
    scan->loop = item_of(whole, 2);
    const Node *body = scan->loop->operands[FOR_BODY], *buffer = scan->allocation->operands[ALLOCATE_BUFFER];
    bool carries_scalar = scan->carried->operands[LOAD_BUFFER] == buffer && scan->carried->dtype.lanes == 1 &&
                          node_is_integer(make_product(context, buffer_shape(buffer)), 1);
    bool has_plain_limits = !make_list(context, scan->loop->operands, FOR_BODY)->summary;
    bool has_stores = body->kind == NODE_SEQUENCE && body->count > 2;
    return carries_scalar && has_plain_limits && has_stores && find_update(scan, body) && has_plain_stores(scan, body);
}

static Node *combined(const Scan *scan, Node *a, Node *b) {
    return BINARY(scan->combiner, a, b);
}

/* The value of the lane that far below, or the identity if there is none. */
static Node *code_from_below(Code *code, const Scan *scan, Node *value, Node *lane, int distance) {
    Context *context = code->context;
    DataType word = DTYPE_UINT(32);
    Node *other = code_cell(code, "below",
                            make_warp_shuffle(context, "up", value, make_integer(context, word, distance),
                                              make_integer(context, word, 0), make_integer(context, word, -1)));
    return SELECT(simplify(context, LESS(lane, distance)), make_identity(context, scan->combiner, value->dtype), other);
}

/* Gives what precedes this thread's term, and adds the whole round to `running`. */
static Node *code_prefix(Code *code, const Scan *scan, Node *thread, Node *term, Node *running) {
    Context *context = code->context;
    Node *lane = MODULO(thread, WARP_SIZE), *own_warp = QUOTIENT(thread, WARP_SIZE);
    Node *sum = code_cell(code, "sum", term);
    for (int distance = 1; distance < WARP_SIZE; distance *= 2)
        code_add(code,
                 make_assignment(context, sum, combined(scan, code_from_below(code, scan, sum, lane, distance), sum)));
    Node *prefix = code_cell(code, "prefix", code_from_below(code, scan, sum, lane, 1));

    Node *warp = make_axis(context, "warp", count_pieces(context, axis_extent(thread), WARP_SIZE));
    Node *sums = code_buffer(code, "sums", term->dtype, axis_extent(warp), "shared");
    code_add(code, make_if(context, EQUAL(lane, WARP_SIZE - 1),
                           make_assignment(context, element_at(sums, own_warp), sum), NULL));
    code_add(code, make_barrier(context));
    Node *take = make_if(context, EQUAL(warp, own_warp),
                         make_assignment(context, prefix, combined(scan, running, prefix)), NULL);
    Node *advance = make_assignment(context, running, combined(scan, running, element_at(sums, warp)));
    code_add(code, make_loop(context, LOOP_SERIAL, warp, make_sequence(context, NODES(take, advance))));
    code_add(code, make_barrier(context));
    return prefix;
}

/* A thread for each line is quicker if lines are short, or if they are many and lie side by side. */
static bool deserves_block(const Scan *scan, const Node *axes, int64_t length) {
    Context *context = scan->context;
    bool is_strided = step_along(context, scan->term, scan->loop->operands[FOR_VARIABLE]) >= WARP_SIZE;
    return length >= WARP_SIZE && !(is_strided && estimate_points(context, axes) >= MANY_LINES);
}

Node *schedule_scan(Context *context, const Node *axes, Node *body) {
    Scan scan = {.context = context};
    Node *block = make_axis(context, "block", count_points(context, axes));
    if (!find_scan(&scan, lower_each(context, at_number(context, body, axes, block), open_single_trips, context)))
        return NULL;
    Node *length = simplify(context, loop_trips(scan.loop)), *variable = scan.loop->operands[FOR_VARIABLE];
    int64_t estimate = estimate_size(context, length), threads = estimate < LONG_LINE ? SCAN_THREADS : MOST_THREADS;
    if (!deserves_block(&scan, axes, estimate))
        return NULL;
    Node *thread = make_axis(context, "thread", make_index(context, threads));
    Node *round = make_axis(context, "round", count_pieces(context, length, threads));
    Node *exists = simplify(context, LESS(PLUS(TIMES(round, threads), thread), length));
    Node *position = loop_value(scan.loop, PLUS(TIMES(round, threads), thread));
    Code code = {.context = context}, each = code;
    code_add(&code, scan.allocation);
    Node *running = code_cell(&code, "running", scan.initial);
    Node *term = node_replace(context, scan.term, variable, position);
    term = IF_THEN_ELSE(exists, term, make_identity(context, scan.combiner, term->dtype));
    code_add(&each, make_assignment(context, scan.carried, code_prefix(&each, &scan, thread, term, running)));
    code_add(&each,
             make_if(context, exists, node_replace(context, scan.loop->operands[FOR_BODY], variable, position), NULL));
    code_add(&code, make_loop(context, LOOP_SERIAL, round, code_sequence(&each)));
    return make_launch(context, block, thread, code_sequence(&code));
}
