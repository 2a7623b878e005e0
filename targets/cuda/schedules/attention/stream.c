/* Attention for a few rows, which is bound by memory. A block takes one row, or a part of its keys. Its threads form
 * teams, which take turns at the keys: a team's members read a key's features side by side, and each has the sums of
 * some columns. Every team has a softmax of its own, and those are merged at the end. */
#include "targets/cuda/schedules/attention/stream.h"

#include "core/ir/items.h"
#include "core/ir/notation.h"
#include "core/support/integer.h"

enum {
    KEYS_AT_ONCE = 4, /* For a team. Their loads are in flight together. */
    FEWEST_STREAM_THREADS = 128,
    MOST_STREAM_THREADS = 512,
    MOST_STREAM_SUMS = 8, /* For a thread. Further columns go to other blocks. */
};

static StreamedAxis share_axis(Context *context, Node *operand, Node *axis) {
    return (StreamedAxis){axis, longest_run(context, operand, MAKE(context, NODE_LIST, axis), MOST_STREAM_SUMS)};
}

static int64_t count_runs(Context *context, StreamedAxis shared) {
    return shared.axis ? integer_ceiling_divide(estimate_size(context, axis_extent(shared.axis)), shared.lanes) : 1;
}

/* A team is just large enough to read a key at once. The block grows with the keys, and a symbolic number of them is
 * taken to be a long cache. */
static void choose_teams(KeyStream *stream) {
    Context *context = stream->context;
    int64_t runs = integer_maximum(count_runs(context, stream->features), count_runs(context, stream->columns));
    int64_t size = 1, threads = FEWEST_STREAM_THREADS;
    while (size < WARP_SIZE && size < runs)
        size *= 2;
    int64_t keys = bounds_of(context, axis_extent(stream->attention->key_axis)).high;
    while (threads < MOST_STREAM_THREADS && threads / size * KEYS_AT_ONCE < keys)
        threads *= 2;
    Node *thread = make_axis(context, "thread", make_index(context, threads));
    stream->team = (Team){thread, 1, size};
    stream->teams = (Team){thread, size, threads / size};
}

/* The position of a thread's lane in a run that its team takes together. */
static Node *position_in(const KeyStream *stream, Node *run, Node *lane) {
    Node *rank = MODULO(stream->team.thread, stream->team.extent);
    return PLUS(TIMES(PLUS(TIMES(run, stream->team.extent), rank), axis_extent(lane)), lane);
}

/* Fetches the operand at a position along the axis, for each of the trip's keys if it is not the query. */
static Node *fetch_operand(Code *code, const KeyStream *stream, Node *operand, Node *axis, Node *position, Node *lane) {
    Context *context = stream->context;
    Node *key_axis = stream->attention->key_axis, *exists = simplify(context, LESS(position, axis_extent(axis)));
    bool has_keys = node_uses(context, operand, key_axis);
    Fetch fetch = {code, has_keys ? stream->turn : make_axis(context, "round", make_index(context, 1)), lane};
    if (has_keys)
        exists = AND(exists, simplify(context, LESS(stream->key, stream->end)));
    operand = node_substitute(context, operand, (Node *[]){axis, key_axis}, NODES(position, stream->key));
    Node *value = code_fetch(code, &fetch, simplify(context, operand), exists);
    return has_keys ? value : simplify(context, node_replace(context, value, fetch.round, make_index(context, 0)));
}

/* Leaves the dot of each of the trip's keys in its cell. If one step covers all features, the query is read only once,
 * `before` the trips. */
static void code_dots(Code *code, Code *before, const KeyStream *stream, Node *dot) {
    Context *context = stream->context;
    const Attention *attention = stream->attention;
    Node *axis = stream->features.axis, *lane = make_axis(context, "lane", make_index(context, stream->features.lanes));
    Node *steps = count_pieces(context, axis_extent(axis), stream->team.extent * stream->features.lanes);
    Node *step = make_axis(context, "step", steps);
    bool is_one_step = node_is_integer(steps, 1);
    Node *feature = position_in(stream, is_one_step ? make_index(context, 0) : step, lane);
    Code body = {.context = context}, sharing = body;
    Node *query = fetch_operand(is_one_step ? before : &body, stream, attention->query, axis, feature, lane);
    Node *key = fetch_operand(&body, stream, attention->key, axis, feature, lane);
    Node *add =
        make_loop(context, LOOP_UNROLLED, lane, make_assignment(context, dot, MATH(MULTIPLY_ADD, query, key, dot)));
    code_add(&body, make_loop(context, LOOP_UNROLLED, stream->turn, add));
    code_add(code, make_loop(context, LOOP_SERIAL, step, code_sequence(&body)));
    code_combine(&sharing, stream->team, NODE_ADD, dot);
    code_add(code, make_loop(context, LOOP_UNROLLED, stream->turn, code_sequence(&sharing)));
}

static Node *for_columns(const KeyStream *stream, Node *body) {
    Context *context = stream->context;
    return make_loop(context, LOOP_UNROLLED, stream->run, make_loop(context, LOOP_UNROLLED, stream->lane, body));
}

static Node *scale_sums(const KeyStream *stream, Node *decay) {
    return for_columns(stream, make_assignment(stream->context, stream->sum, TIMES(stream->sum, decay)));
}

/* Fetches a thread's columns of the trip's values, and returns the statements that add them to its sums. */
static Node *fetch_values(Code *code, const KeyStream *stream, Node *weight) {
    Context *context = stream->context;
    Code adding = {.context = context};
    for (int64_t run = 0; run < axis_extent(stream->run)->value.integer; run++) {
        Node *number = make_index(context, run), *sum = lower_specialize(context, stream->sum, stream->run, number);
        Node *value = fetch_operand(code, stream, stream->attention->value, stream->columns.axis,
                                    node_replace(context, stream->column, stream->run, number), stream->lane);
        code_add(&adding, make_loop(context, LOOP_UNROLLED, stream->lane,
                                    make_assignment(context, sum, MATH(MULTIPLY_ADD, weight, value, sum))));
    }
    return make_loop(context, LOOP_UNROLLED, stream->turn, code_sequence(&adding));
}

void code_trips(Code *code, KeyStream *stream, Node *first, Node *end) {
    Context *context = stream->context;
    const Attention *attention = stream->attention;
    stream->end = end;
    Node *trips = count_pieces(context, GREATEST(MINUS(end, first), 0), stream->teams.extent * KEYS_AT_ONCE);
    Node *trip = make_axis(context, "trip", trips);
    Node *turn = stream->turn = make_axis(context, "turn", make_index(context, KEYS_AT_ONCE));
    stream->key = PLUS(TIMES(PLUS(TIMES(trip, KEYS_AT_ONCE), turn), stream->teams.extent),
                       PLUS(QUOTIENT(stream->team.thread, stream->team.extent), first));
    Code body = {.context = context};
    Node *cell = code_cells(&body, "scores", turn, make_integer(context, attention->sum->dtype, 0));
    Node *adding = fetch_values(&body, stream, cell);
    if (attention->dot)
        code_dots(&body, code, stream, cell);
    Node *score = score_of(attention, cell, LESS(stream->key, stream->end));
    score = simplify(context, node_replace(context, score, attention->key_axis, stream->key));
    code_add(&body, make_loop(context, LOOP_UNROLLED, turn, make_assignment(context, cell, score)));
    Team alone = {stream->team.thread, 1, 1};
    code_add(&body, scale_sums(stream, code_raise_maximum(&body, &stream->softmax, alone, cell, turn)));
    code_add(&body, weigh_scores(&stream->softmax, cell, turn));
    code_add(&body, adding);
    code_add(code, make_loop(context, LOOP_SERIAL, trip, code_sequence(&body)));
}

void code_share_maximum(Code *code, const KeyStream *stream) {
    code_add(code, scale_sums(stream, code_raise_maximum(code, &stream->softmax, stream->teams, NULL, NULL)));
}

void code_share_sums(Code *code, const KeyStream *stream) {
    Context *context = stream->context;
    Node *sums = cells_of(context, stream->sum->operands[LOAD_BUFFER]);
    code_combine(code, stream->teams, NODE_ADD, items_join(sums, MAKE(context, NODE_LIST, stream->softmax.total)));
}

static Node *store_columns(const KeyStream *stream, Node *stage) {
    Context *context = stream->context;
    Node *axis = stream->columns.axis;
    stage = node_with(context, attention_result(&stream->softmax, stage, stream->sum), STAGE_AXES,
                      make_list(context, NULL, 0));
    stage = simplify(context, node_replace(context, stage, axis, stream->column));
    Node *exists = simplify(context, LESS(stream->column, axis_extent(axis)));
    Node *stores = for_columns(stream, make_if(context, exists, store_point(context, stage), NULL));
    return make_if(context, LESS(stream->team.thread, stream->team.extent), stores, NULL);
}

/* Gives each thread its columns, and returns the axis that counts the blocks of a row. */
static Node *share_columns(KeyStream *stream) {
    Context *context = stream->context;
    int64_t lanes = stream->columns.lanes, size = stream->team.extent;
    int64_t runs =
        integer_minimum(integer_ceiling_divide(count_runs(context, stream->columns), size), MOST_STREAM_SUMS / lanes);
    Node *piece =
        make_axis(context, "piece", count_pieces(context, axis_extent(stream->columns.axis), runs * size * lanes));
    stream->run = make_axis(context, "run", make_index(context, runs));
    stream->lane = make_axis(context, "lane", make_index(context, lanes));
    stream->column = position_in(stream, PLUS(TIMES(piece, runs), stream->run), stream->lane);
    return piece;
}

Node *stream_attention(Context *context, Node *stage, const Attention *attention) {
    KeyStream stream = {context, attention, .columns = share_axis(context, attention->value, attention->column_axis)};
    if (attention->dot)
        stream.features = share_axis(context, attention->key, attention->feature_axis);
    choose_teams(&stream);
    Node *axes = items_join(items_join(attention->batch_axes, attention->row_axes),
                            MAKE(context, NODE_LIST, share_columns(&stream)));
    Code code = {.context = context};
    Code host = code;
    Node *part = choose_key_parts(&stream, axes), *zero = make_integer(context, attention->sum->dtype, 0);
    Node *block = code_number_blocks(&code, items_join(axes, MAKE(context, NODE_LIST, part)));
    Node *each = make_axis(context, "each", TIMES(axis_extent(stream.run), stream.columns.lanes));
    Node *sums = code_cells(&code, "sums", each, zero)->operands[LOAD_BUFFER];
    stream.sum = element_at(sums, PLUS(TIMES(stream.run, stream.columns.lanes), stream.lane));
    Node *floor = attention->maximum->operands[REDUCE_INITIAL];
    stream.softmax = (RunningSoftmax){attention, code_cell(&code, "maximum", floor), NULL};
    stream.softmax.total = code_cell(&code, "total", zero);
    code_add(&code, take_keys(&host, &stream, axes, part, store_columns(&stream, stage)));
    code_add(&host, make_launch(context, block, stream.team.thread, code_sequence(&code)));
    return code_sequence(&host);
}
