/* A barrier cannot stand in a loop that some threads leave before others. So the loop goes on while any thread of the
 * block has a trip to make, and those that are done only wait. A thread that goes on stamps the trip's number on a
 * shared cell:
 *
 *   while more(t):          stamp = trips = 0; going = true
 *       work(t)       ->    while stamp == trips:
 *                               trips += 1
 *                               if going: going = more(t)
 *                               if going: stamp = trips
 *                               running = going
 *                               if running: work(t)
 *
 * `continue` clears `running`, and `break` clears `going` too. The stamp gets its barriers as any shared buffer does.
 */
#include "core/ir/notation.h"
#include "targets/cuda/bound/threads.h"

typedef struct {
    Context *context;
    Node *going, *running; /* Cells. */
} Flags;

static Node *clear(Context *context, const Node *flag) {
    return make_assignment(context, flag, make_bool(context, false));
}

static Node *replace_cuts(const Flags *flags, Node *statement);

/* What follows a statement that may cut the trip short runs only if it did not. */
static Node *replace_cuts_in_sequence(const Flags *flags, const Node *sequence) {
    Context *context = flags->context;
    size_t cut = 0;
    while (!body_cuts_trip(context, sequence->operands[cut]))
        cut++;
    Node *rest = make_sequence(context, sequence->operands + cut + 1, sequence->count - cut - 1);
    return make_sequence(context, NODES(make_sequence(context, sequence->operands, cut),
                                        replace_cuts(flags, sequence->operands[cut]),
                                        make_if(context, flags->running, replace_cuts(flags, rest), NULL)));
}

static Node *replace_cuts(const Flags *flags, Node *statement) {
    Context *context = flags->context;
    if (!statement || !body_cuts_trip(context, statement))
        return statement;
    switch (statement->kind) {
    case NODE_CONTINUE: return clear(context, flags->running);
    case NODE_BREAK: return make_sequence(context, NODES(clear(context, flags->running), clear(context, flags->going)));
    case NODE_SEQUENCE: return replace_cuts_in_sequence(flags, statement);
    default:
        return make_if(context, statement->operands[IF_CONDITION], replace_cuts(flags, statement->operands[IF_THEN]),
                       replace_cuts(flags, statement->operands[IF_ELSE]));
    }
}

typedef struct {
    Node *condition, *body;
} Trip;

/* `trips` counts the one under way. A FOR's limits are read once, before the first. */
static Trip trip_of(Code *code, Node *loop, Node *trips) {
    Context *context = code->context;
    if (loop->kind == NODE_WHILE)
        return (Trip){loop->operands[WHILE_CONDITION], loop->operands[WHILE_BODY]};
    Node *count = code_cell(code, "count", CAST(trips->dtype, loop_trips(loop)));
    loop = node_with(context, loop, FOR_START, code_cell(code, "start", loop->operands[FOR_START]));
    if (loop->operands[FOR_STEP])
        loop = node_with(context, loop, FOR_STEP, code_cell(code, "step", loop->operands[FOR_STEP]));
    Node *variable = MAKE(context, NODE_BIND, loop->operands[FOR_VARIABLE], loop_value(loop, MINUS(trips, 1)));
    return (Trip){AT_MOST(trips, count), make_sequence(context, NODES(variable, loop->operands[FOR_BODY]))};
}

Node *keep_in_lockstep(Context *context, Node *loop, Map *common) {
    Code code = {.context = context}, inner = {.context = context};
    Node *zero = make_index(context, 0), *trips = code_cell(&code, "trips", zero);
    Node *stamp = element_at(code_buffer(&code, "stamp", zero->dtype, make_index(context, 1), "shared"), zero);
    code_add(&code, make_assignment(context, stamp, zero));
    map_put(common, trips->operands[LOAD_BUFFER], loop);
    map_put(common, stamp->operands[LOAD_BUFFER], loop);
    Flags flags = {context, .going = code_cell(&code, "going", make_bool(context, true))};
    Trip trip = trip_of(&code, loop, trips);

    code_add(&inner, make_assignment(context, trips, PLUS(trips, 1)));
    code_add(&inner, make_if(context, flags.going, make_assignment(context, flags.going, trip.condition), NULL));
    code_add(&inner, make_if(context, flags.going, make_assignment(context, stamp, trips), NULL));
    flags.running = code_cell(&inner, "running", flags.going);
    code_add(&inner, make_if(context, flags.running, replace_cuts(&flags, trip.body), NULL));
    code_add(&code, MAKE(context, NODE_WHILE, EQUAL(stamp, trips), code_sequence(&inner)));
    return code_sequence(&code);
}
