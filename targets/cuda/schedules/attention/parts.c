/* Divides a row's keys among several blocks, since a few blocks cannot read a long cache quickly. With 1,024 keys, four
 * blocks take 256 each. Each leaves its maximum, total and sums in memory, and the last to finish merges them in their
 * order. The number of parts follows from the sizes alone, so the result is the same on every run. */
#include "core/ir/items.h"
#include "core/ir/notation.h"
#include "core/support/integer.h"
#include "targets/cuda/schedules/attention/stream.h"

#include <math.h>

enum { FEWEST_PART_KEYS = 256 /* Fewer are read in the time that blocks take to meet. */ };

/* The visible keys, and the hidden ones before and after them. */
enum { VISIBLE_KEYS, EARLIER_KEYS, LATER_KEYS, KEY_RANGES };

typedef struct {
    KeyStream *stream;
    Node *part, *count; /* The block's, and how many the row has. Blocks past that have nothing to do. */
    Node *first, *end;  /* Of the visible keys. */
} KeyParts;

/* The merge gives each part a team, so there are no more parts than a block has teams. */
Node *choose_key_parts(const KeyStream *stream, const Node *rows) {
    Context *context = stream->context;
    int64_t most = bounds_of(context, axis_extent(stream->attention->key_axis)).high / FEWEST_PART_KEYS;
    int64_t idle = (int64_t)(BUSY_BLOCKS / estimate_points(context, rows));
    int64_t count = integer_minimum(integer_minimum(most, idle), stream->teams.extent);
    return make_axis(context, "part", make_index(context, integer_maximum(count, 1)));
}

static KeyParts code_divide_keys(Code *code, KeyStream *stream, Node *part) {
    Context *context = stream->context;
    const Attention *attention = stream->attention;
    Node *keys = axis_extent(attention->key_axis), *most = axis_extent(part);
    KeyParts parts = {stream, part, most, make_index(context, 0), keys};
    if (attention->needs_all) {
        parts.first = code_bind(code, "first", LEAST(GREATEST(attention->first_key, 0), keys), PLUS(keys, 1));
        parts.end = code_bind(code, "end", LEAST(GREATEST(attention->end_key, parts.first), keys), PLUS(keys, 1));
    }
    parts.count =
        simplify(context, GREATEST(LEAST(QUOTIENT(MINUS(parts.end, parts.first), FEWEST_PART_KEYS), most), 1));
    return parts;
}

/* Takes the block's share of a range. */
static void code_take_share(Code *code, const KeyParts *parts, Node *first, Node *end) {
    Context *context = code->context;
    Node *beyond = PLUS(axis_extent(parts->stream->attention->key_axis), 1);
    if (first->kind != NODE_INTEGER || !node_is_integer(parts->count, 1)) {
        Node *length = CEILING_QUOTIENT(GREATEST(MINUS(end, first), 0), parts->count);
        first =
            code_bind(code, "first", simplify(context, LEAST(PLUS(first, TIMES(parts->part, length)), end)), beyond);
        end = code_bind(code, "end", simplify(context, LEAST(PLUS(first, length), end)), beyond);
    }
    code_trips(code, parts->stream, first, end);
    code_share_maximum(code, parts->stream);
}

/* Takes the block's share of the visible keys. It then takes its share of the hidden ones too, unless its maximum
 * proves that they add nothing. Unlike hidden.c, this does not read the hidden operands to bound them. */
static void code_take_ranges(Code *code, const KeyParts *parts) {
    Context *context = code->context;
    const KeyStream *stream = parts->stream;
    if (!stream->attention->needs_all) {
        code_take_share(code, parts, parts->first, parts->end);
        return;
    }
    Node *keys = axis_extent(stream->attention->key_axis),
         *range = make_axis(context, "range", make_index(context, KEY_RANGES));
    Node *is_visible = EQUAL(range, VISIBLE_KEYS), *is_earlier = EQUAL(range, EARLIER_KEYS);
    Code body = {.context = context};
    code_take_share(&body, parts, SELECT(is_visible, parts->first, SELECT(is_earlier, 0, parts->end)),
                    SELECT(is_visible, parts->end, SELECT(is_earlier, parts->first, keys)));
    Node *unknown = make_float(context, stream->sum->dtype, NAN);
    Node *needs_all = skip_test_given(stream->attention, stream->softmax.maximum, unknown, unknown).needs_all;
    Node *is_done = OR(EQUAL(MINUS(parts->end, parts->first), keys), NOT(needs_all));
    code_add(&body, make_if(context, is_done, make_node(context, NODE_BREAK, NULL, 0), NULL));
    code_add(&body, make_barrier(context));
    code_add(code, make_loop(context, LOOP_SERIAL, range, code_sequence(&body)));
}

/* The first team of each block stores its cells. In the last block, a team takes up those of each part. */
static Node *merge_parts(Code *host, const KeyParts *parts, const Node *rows, Node *finish) {
    Context *context = host->context;
    const KeyStream *stream = parts->stream;
    Node *sums = cells_of(context, stream->sum->operands[LOAD_BUFFER]), *thread = stream->team.thread;
    Node *cells = items_join(MAKE(context, NODE_LIST, stream->softmax.maximum, stream->softmax.total), sums);
    int64_t size = stream->team.extent, stride = (int64_t)cells->count * size;
    Node *groups = count_points(context, rows), *group = point_number(context, rows), *team = QUOTIENT(thread, size);
    Node *buffer =
        code_buffer(host, "parts", stream->sum->dtype, TIMES(TIMES(groups, axis_extent(parts->part)), stride), NULL);
    Code stores = {.context = context}, merging = stores;
    for (size_t i = 0; i < cells->count; i++) {
        Node *place =
            PLUS(TIMES(group, TIMES(axis_extent(parts->part), stride)), PLUS(MODULO(thread, size), (int64_t)i * size));
        Node *cell = cells->operands[i], *other = element_at(buffer, PLUS(TIMES(team, stride), place));
        code_add(&stores, make_assignment(context, element_at(buffer, PLUS(TIMES(parts->part, stride), place)), cell));
        Node *nothing = cell == stream->softmax.maximum ? cell : make_integer(context, cell->dtype, 0);
        code_add(&merging, make_assignment(context, cell, IF_THEN_ELSE(LESS(team, parts->count), other, nothing)));
    }
    code_share_maximum(&merging, stream);
    code_share_sums(&merging, stream);
    code_add(&merging, finish);
    return make_sequence(context, NODES(make_if(context, LESS(thread, size), code_sequence(&stores), NULL),
                                        by_last_block(context, (Meeting){thread, group, groups, parts->count},
                                                      code_sequence(&merging))));
}

Node *take_keys(Code *host, KeyStream *stream, const Node *rows, Node *part, Node *finish) {
    Context *context = stream->context;
    Code code = {.context = context}, body = code;
    KeyParts parts = code_divide_keys(&code, stream, part);
    code_take_ranges(&body, &parts);
    code_share_sums(&body, stream);
    if (!node_is_integer(parts.count, 1))
        finish =
            make_if(context, simplify(context, EQUAL(parts.count, 1)), finish, merge_parts(host, &parts, rows, finish));
    code_add(&body, finish);
    code_add(&code, make_if(context, simplify(context, LESS(part, parts.count)), code_sequence(&body), NULL));
    return code_sequence(&code);
}
