/* Fusion is inlining: a value's expression takes the place of the loads of it. Data movement goes into every user,
 * and a computation into its only one, provided that it is not then computed more often. A reduction that is inlined
 * turns its user into its epilogue:
 *
 *     t[k, j] = w[j, k]
 *     s[i, j] = sum(k: x[i, k] * t[k, j])    =>    y[i, j] = max(sum(k: x[i, k] * w[j, k]), 0)
 *     y[i, j] = max(s[i, j], 0)
 *
 * Consumers go first. So when a value's turn comes, all its users have been merged into the stages that will be
 * kernels, and it is still as it was written. */
#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/plan/attention/attention.h"
#include "core/plan/graph.h"
#include "core/plan/product/product.h"

enum {
    MOST_ABSORBED = 48, /* Bounds a kernel's size, and so the time to plan and to compile it. */
    DEEPEST_EXPRESSION = 150,
    MOST_PIECES = 3,  /* Of a concatenation that is read in place. */
    MOST_REREADS = 4, /* Of each of its elements, by a reduction. */
    MOST_INDEX_OPERATIONS = 6,
    MOST_GUARDED_OPERATIONS = 8,
    DEQUANTIZING_OPERATIONS = 8,

    /* Without these, a chain of reshapes or of shifted concatenations would take exponential time to compile. */
    MOST_DIVISIONS = 16,
    MOST_FORKS = 3,
};

/* What a value's stage does, which decides where it may be inlined. */
typedef enum {
    COMPUTES, /* Anything else. It must not be computed more often than before. */
    MOVES,    /* It is one load, or a formula of its indices: inlining it costs nothing. */
    PIECES,   /* It picks among a few of those: padding, or a concatenation. Dequantizing is as cheap. */
} StageKind;

static WalkStep count_node(void *state, Node *node) {
    if (node->kind == NODE_VARIABLE || !node->count)
        return WALK_PRUNE;
    return node->kind == NODE_INTRINSIC || ++*(int *)state > MOST_INDEX_OPERATIONS ? WALK_ABORT : WALK_CONTINUE;
}

static bool only_moves(Context *context, Node *expression) {
    if (expression->kind != NODE_LOAD)
        return !expression->summary && node_walk(context, expression, count_node, &(int){0});
    for (size_t i = LOAD_INDICES; i < expression->count; i++)
        if (expression->operands[i]->summary)
            return false;
    return true;
}

/* How many pieces the expression picks among: 2 for `x[i] if i < n else y[i - n]`. If one of them computes anything,
 * the count is more than MOST_PIECES. */
static int count_choices(Context *context, Node *expression) {
    if (expression->kind != NODE_IF_THEN_ELSE || expression->operands[CHOICE_CONDITION]->summary ||
        expression->depth > DEEPEST_EXPRESSION)
        return only_moves(context, expression) ? 1 : MOST_PIECES + 1;
    int first = count_choices(context, expression->operands[CHOICE_THEN]);
    return first > MOST_PIECES ? first : first + count_choices(context, expression->operands[CHOICE_ELSE]);
}

/* Whether it only dequantizes. Its users then do that themselves, so that what lies in memory stays 8 bits wide. */
static bool widens_bytes(Graph *graph, const Value *value) {
    Node *expression = stage_value(value->stage);
    if (value->is_constant || expression->dtype.bits <= 8 || expression->summary != HAS_LOAD ||
        estimate_operations(graph->context, expression) > DEQUANTIZING_OPERATIONS)
        return false;
    Node *load = graph_largest_load(graph, expression);
    return dtype_is_integer(load->dtype) && load->dtype.bits == 8;
}

static StageKind kind_of(Graph *graph, const Value *value) {
    Context *context = graph->context;
    Node *expression = stage_value(value->stage);
    /* A weight that is only widened stays narrow in the library. */
    if (value->is_constant && expression->kind == NODE_CAST &&
        expression->dtype.bits > expression->operands[UNARY_OPERAND]->dtype.bits)
        expression = expression->operands[UNARY_OPERAND];
    int pieces = count_choices(context, expression);
    return pieces == 1 ? MOVES : pieces <= MOST_PIECES || widens_bytes(graph, value) ? PIECES : COMPUTES;
}

static bool is_reduced(Context *context, const Value *user, const Node *load) {
    return node_uses(context, stage_reduce(user->stage), load);
}

/* The user's axes as they will be split, around the load alone. */
static Node *split_for(Context *context, const Value *user, Node *load) {
    return stage_split_axes(context, node_with(context, user->stage, STAGE_VALUE, load), false);
}

/* Whether the user's reduction reads each element only a few times, as a small window does and a product does not. */
static bool is_reread_little(Context *context, const Value *user, const NodeList *loads) {
    LIST_FOR_EACH (load, loads) {
        Node *stage = is_reduced(context, user, *load) ? split_for(context, user, *load) : NULL;
        if (stage && estimate_repeats(context, stage_axes(stage), stage_value(stage)) > MOST_REREADS)
            return false;
    }
    return true;
}

static Node *count_reads(Context *context, const Value *user, const Node *load) {
    Node *reads = count_points(context, stage_axes(user->stage));
    if (is_reduced(context, user, load))
        reads = TIMES(reads, count_points(context, reduce_axes(stage_reduce(user->stage))));
    return reads;
}

/* Whether the load is made no more often than the value has elements. */
static bool reads_once(Context *context, const Value *user, const Node *load, const Value *value) {
    Node *reads = count_reads(context, user, load), *size = value_size(context, value);
    return reads == size || prove(context, AT_MOST(reads, size));
}

/* Whether the value makes up at least half of what the user computes, the rest being padding or other pieces. For a
 * symbolic size that is a guess, which is wrong only where the size is too short to matter. */
static bool fills_half(Context *context, const Value *user, const Node *load, const Value *value) {
    return estimate_size(context, count_reads(context, user, load)) / 2 <=
           estimate_size(context, value_size(context, value));
}

static bool is_guarded(Context *context, const Value *user, const Node *load) {
    NodeList choices = node_collect(context, stage_value(user->stage), NODE_IF_THEN_ELSE);
    LIST_FOR_EACH (choice, &choices)
        if (node_uses(context, *choice, load))
            return true;
    return false;
}

static bool has_affine_indices(Context *context, const Value *user, Node *load) {
    Node *stage = split_for(context, user, load);
    load = stage_value(stage);
    for (size_t i = LOAD_INDICES; i < load->count; i++)
        NODE_FOR_EACH (axis, stage_axes(stage))
            if (!stride_of(context, load->operands[i], *axis))
                return false;
    return true;
}

/* Whether a reduction may take the place of the load, so that the user becomes its epilogue. */
static bool can_take_reduction(Context *context, const Value *user, Node *load) {
    bool has_own_tiles = user->stage->summary & HAS_REDUCE || user->traits.is_ragged;
    if (has_own_tiles || is_guarded(context, user, load))
        return false;
    return only_moves(context, load) && has_affine_indices(context, user, load);
}

/* Whether the user takes each dimension whole, and does not deal one out among several of its own, as a shuffle of
 * pixels does. A ragged stage computes many points at once, and only vectors along a whole dimension suit it. */
static bool keeps_dimensions(Context *context, const Value *user, Node *load) {
    const Node *stage = split_for(context, user, load);
    load = stage_value(stage);
    for (size_t i = LOAD_INDICES; i < load->count; i++) {
        int axes = 0;
        NODE_FOR_EACH (axis, stage_axes(stage))
            axes += node_uses(context, load->operands[i], *axis);
        if (axes > 1)
            return false;
    }
    return true;
}

/* Whether a value should stay out of a guard, so that it can follow a reduction as its epilogue. An expensive
 * function always should, since it is slow under a guard. A cheap one need not if the reduction's result stays in
 * memory for others anyway. */
static bool should_be_epilogue(Graph *graph, const Value *value) {
    Context *context = graph->context;
    if (!value->traits.may_be_epilogue ||
        estimate_operations(context, stage_value(value->stage)) > MOST_GUARDED_OPERATIONS)
        return value->traits.may_be_epilogue;
    NodeList loads = loads_in(context, stage_value(value->stage));
    LIST_FOR_EACH (load, &loads) {
        const Value *source = graph_source(graph, *load);
        if (source->traits.may_be_epilogue && !source->is_pinned && !source->fusion.users.count)
            return true;
    }
    return false;
}

static bool is_only_use(const Value *value, const NodeList *loads) {
    return !value->is_pinned && value->fusion.users.count == 1 && loads->count == 1;
}

/* Whether the value's work can move into the user without being repeated. */
static bool should_move_computation(Graph *graph, const Value *value, const Value *user, const NodeList *loads) {
    Context *context = graph->context;
    if (!is_only_use(value, loads) || (value->traits.is_ragged && user->stage->summary & HAS_REDUCE))
        return false;
    Node *load = loads->items[0];
    if (value->traits.is_ragged && !keeps_dimensions(context, user, load))
        return false;
    if (value->stage->summary & HAS_REDUCE || value->traits.is_ragged)
        return reads_once(context, user, load, value) && can_take_reduction(context, user, load);
    /* Inliner what could follow a reduction into padding or a concatenation would leave the reduction bare. */
    bool is_piece = is_guarded(context, user, load) && !should_be_epilogue(graph, value);
    return reads_once(context, user, load, value) || (is_piece && fills_half(context, user, load, value));
}

static bool uses_every_index(Context *context, const Node *stage) {
    NODE_FOR_EACH (index, stage->operands[STAGE_INDICES])
        if ((*index)->kind != NODE_VARIABLE || !node_uses(context, stage_value(stage), *index))
            return false;
    return true;
}

static bool would_pile_up_divisions(Context *context, const Value *value, Node *load) {
    return load->depth > MOST_DIVISIONS && count_divisions(context, load) > MOST_DIVISIONS &&
           count_divisions(context, stage_value(value->stage));
}

typedef struct {
    Context *context;
    const Node *load;
} DivisorSearch;

static WalkStep find_divisor(void *state, Node *node) {
    const DivisorSearch *search = state;
    if (node_divides_integers(node) && node_uses(search->context, node->operands[BINARY_RIGHT], search->load))
        return WALK_ABORT;
    return node->summary & HAS_LOAD ? WALK_CONTINUE : WALK_PRUNE;
}

/* Whether inlining might lose an error. If the value ignores one of its indices, the check on that index is lost. If
 * it is a formula that loads nothing, it can be simplified with its user, and the simplifier takes a divisor not to
 * be zero. */
static bool would_hide_failure(Context *context, const Value *value, const Value *user, const Node *load) {
    if (load->summary & HAS_REQUIRE && !uses_every_index(context, value->stage))
        return true;
    const Node *formula = stage_value(value->stage);
    return !(formula->summary & HAS_LOAD) && formula->variables &&
           !node_walk(context, stage_value(user->stage), find_divisor, &(DivisorSearch){context, load});
}

/* Whether padding more than doubles its image. A window that can leave that out then gains more than its tests cost,
 * if the image comes from a layer before it. Any other is better copied, since the copy gets a layout that suits. */
static bool is_mostly_padding(Graph *graph, const Value *value) {
    Context *context = graph->context;
    Node *image = graph_largest_load(graph, stage_value(value->stage));
    if (!image || !graph_source(graph, image)->traits.may_be_epilogue)
        return false;
    return estimate_size(context, value_size(context, value)) / 2 >
           estimate_size(context, value_size(context, graph_source(graph, image)));
}

static bool should_read_in_place(Graph *graph, const Value *pieces, const Value *user, const NodeList *loads) {
    return graph->machine->is_gpu || is_reread_little(graph->context, user, loads) ||
           (stage_plan(user->stage, PLAN_SKIPS) && is_mostly_padding(graph, pieces));
}

/* A choice that is inlined at several loads multiplies the number of paths through the user. */
static bool is_fork(StageKind kind, const NodeList *loads) {
    return kind == PIECES && loads->count > 1;
}

/* Whether the value holds the keys or the values of an attention that a GPU reads straight from memory, as it does for
 * a few rows. A concatenated cache then needs no copy. */
static bool streams_operand(Graph *graph, const Value *user, const Value *value) {
    Context *context = graph->context;
    if (!graph->machine->is_gpu || !stage_attends(user->stage))
        return false;
    Attention attention = attention_of(context, user->stage);
    return estimate_points(context, attention.row_axes) <= MOST_STREAMED_ROWS &&
           node_uses(context, MAKE(context, NODE_LIST, attention.key, attention.value), value->buffer);
}

static bool should_inline(Graph *graph, const Value *value, StageKind kind, const Value *user, const NodeList *loads) {
    bool must_be_stored = value->traits.is_irregular || value->is_borrowed || value->role != VALUE_ORDINARY;
    bool would_cross_write = value->segment != user->segment && !value->is_constant;
    bool would_be_too_deep = user->stage->depth + value->stage->depth > DEEPEST_EXPRESSION;
    if (must_be_stored || would_cross_write || would_be_too_deep)
        return false;
    LIST_FOR_EACH (load, loads)
        if (would_hide_failure(graph->context, value, user, *load) ||
            would_pile_up_divisions(graph->context, value, *load))
            return false;
    if (kind == MOVES)
        return true;
    bool takes_work = !user->traits.is_irregular || (kind == PIECES && streams_operand(graph, user, value));
    bool is_full = user->fusion.absorbed > MOST_ABSORBED || user->fusion.forks + is_fork(kind, loads) > MOST_FORKS;
    if (!takes_work || is_full)
        return false;
    if (value->traits.is_inflated && !user->is_constant)
        return loads->count == 1 || is_reread_little(graph->context, user, loads);
    if (value->is_constant && !user->is_constant)
        return false;
    return (kind == PIECES && should_read_in_place(graph, value, user, loads)) ||
           should_move_computation(graph, value, user, loads);
}

typedef struct {
    Context *context;
    const Value *value;
    int computations;
} Inliner;

static Node *skip_others(void *state, Node *node) {
    const Inliner *inliner = state;
    return node->summary & HAS_LOAD && node->variables & inliner->value->buffer->variables ? NULL : node;
}

static Node *inline_load(void *state, Node *load) {
    Inliner *inliner = state;
    Context *context = inliner->context;
    if (load->kind != NODE_LOAD || load->operands[LOAD_BUFFER] != inliner->value->buffer)
        return load;
    Node *result = value_at(context, inliner->value, load);
    inliner->computations += result->kind != NODE_LOAD && result->summary;
    return result;
}

/* What a plan says of its stage's reduction goes wherever the reduction does. */
static Node *with_plan_of_reduction(Context *context, Node *stage, const Node *inlined) {
    static const char *const keys[] = {PLAN_DOT, PLAN_CODED, PLAN_SKIPS};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (stage_plan(inlined, keys[i]))
            stage = stage_with_plan(context, stage, keys[i], stage_plan(inlined, keys[i]));
    return stage;
}

static void inline_value(Context *context, const Value *value, Value *user) {
    Inliner inliner = {context, value, 0};
    Node *expression =
        node_rewrite(context, stage_value(user->stage), &(Rewriter){skip_others, inline_load, NULL, &inliner});
    bool is_main = value->stage->summary & HAS_REDUCE || value->traits.is_ragged;
    /* A kernel has only one source line. That of a stage which can fail comes first, and then that of the main work. */
    bool takes_line = (is_main || may_fail(value->stage)) && !may_fail(user->stage);
    user->stage = node_with(context, user->stage, STAGE_VALUE, expression);
    user->fusion.absorbed += inliner.computations;
    user->traits.is_ragged |= value->traits.is_ragged;
    user->stage = with_plan_of_reduction(context, user->stage, value->stage);
    if (is_main)
        user->name = value->name;
    if (takes_line)
        user->stage->location = value->stage->location;
}

/* Whether it scales a softmax's powers. Other values might overflow in a sum that they enter unscaled. */
static bool scales_powers(Graph *graph, const Node *expression) {
    Node *powers = expression->kind == NODE_MULTIPLY ? expression->operands[BINARY_LEFT] : NULL;
    if (!node_is(powers, NODE_LOAD) || !only_moves(graph->context, powers) ||
        !only_moves(graph->context, expression->operands[BINARY_RIGHT]))
        return false;
    const Node *stage = graph_source(graph, powers)->stage;
    return stage && node_is_intrinsic(stage_value(stage), INTRINSIC_EXP) &&
           argument_of(stage_value(stage), 0)->kind == NODE_SUBTRACT;
}

/* The sum of `(x * s) * y` is `s` times the sum of `x * y` if s is the same for all terms. Softmax's scale leaves
 * attention's second product that way, and so is applied to far fewer elements. */
static bool move_scale_out(Graph *graph, const Value *value, Value *user, const NodeList *loads) {
    Context *context = graph->context;
    Node *reduce = stage_reduce(user->stage);
    if (!is_only_use(value, loads) || value->is_constant || user->traits.is_irregular ||
        value->segment != user->segment)
        return false;
    if (!reduce || !is_sum_from_zero(context, reduce) || !scales_powers(graph, stage_value(value->stage)))
        return false;
    Node *source = reduce_source(reduce), *load = loads->items[0];
    int side = source->kind == NODE_MULTIPLY ? node_index_of(source, load) : -1;
    if (side < 0 || !only_moves(context, load))
        return false;
    Node *scaled = inline_load(&(Inliner){context, value, 0}, load);
    NODE_FOR_EACH (axis, reduce_axes(reduce))
        if (node_uses(context, scaled->operands[BINARY_RIGHT], *axis))
            return false;
    Node *has_terms = GREATER(count_points(context, reduce_axes(reduce)), 0);
    Node *scale =
        SELECT(simplify(context, has_terms), scaled->operands[BINARY_RIGHT], make_integer(context, load->dtype, 0));
    Node *sum = node_with(context, reduce, REDUCE_SOURCE,
                          node_with(context, source, (size_t)side, scaled->operands[BINARY_LEFT]));
    Node *expression = node_replace(context, stage_value(user->stage), reduce, TIMES(sum, scale));
    if (node_uses(context, expression, load))
        return false;
    user->stage = node_with(context, user->stage, STAGE_VALUE, expression);
    return true;
}

static void note_reads(Graph *graph, const NodeList *loads, Value *user) {
    LIST_FOR_EACH (load, loads) {
        Value *source = graph_source(graph, *load);
        if (source->stage &&
            (!source->fusion.users.count || source->fusion.users.items[source->fusion.users.count - 1] != user))
            LIST_PUSH(graph->context->arena, &source->fusion.users, user);
    }
}

static void drop_repeated_users(Value *value) {
    size_t kept = 0;
    LIST_FOR_EACH (user, &value->fusion.users)
        if ((*user)->fusion.last_listed != value) {
            (*user)->fusion.last_listed = value;
            value->fusion.users.items[kept++] = *user;
        }
    value->fusion.users.count = kept;
}

/* Whether a concatenation or a padding must be stored for one of its users. The others then read that copy too, since
 * a chain of concatenations would otherwise nest its tests ever deeper. On a GPU they do not, since they would have to
 * wait for the launch that makes it. */
static bool is_joined_anyway(Graph *graph, const Value *value, StageKind kind) {
    bool chooses = kind == PIECES && stage_value(value->stage)->kind == NODE_IF_THEN_ELSE;
    if (!chooses || graph->machine->is_gpu || value->is_constant || value->fusion.users.count < 2)
        return false;
    LIST_FOR_EACH (user, &value->fusion.users) {
        NodeList loads = loads_of(graph->context, *user, value);
        if (loads.count && !should_inline(graph, value, kind, *user, &loads))
            return true;
    }
    return false;
}

/* Returns whether the value is still needed. */
static bool fuse_value(void *state, Value *value) {
    Graph *graph = state;
    Context *context = graph->context;
    NodeList reads = loads_in(context, stage_value(value->stage));
    StageKind kind = kind_of(graph, value);
    bool needed = value->is_pinned || value->band.whole;
    drop_repeated_users(value);
    if (is_joined_anyway(graph, value, kind)) {
        note_reads(graph, &reads, value);
        return true;
    }
    LIST_FOR_EACH (user, &value->fusion.users) {
        NodeList loads = loads_of(context, *user, value);
        if (!loads.count)
            continue;
        if (should_inline(graph, value, kind, *user, &loads)) {
            inline_value(context, value, *user);
            (*user)->fusion.forks += is_fork(kind, &loads);
            note_reads(graph, &reads, *user);
        } else if (move_scale_out(graph, value, *user, &loads)) {
            note_reads(graph, &reads, *user);
        } else {
            needed = true;
        }
    }
    if (needed)
        note_reads(graph, &reads, value);
    return needed;
}

void fuse_stages(Graph *graph) {
    graph_keep_values(graph, fuse_value, graph);
}
