/* An expression becomes a list of steps, and each step computes its node at a run of points at once. A step knows
 * which axes it depends on and is skipped while they stand still; one whose operands are the same in every lane
 * computes a single lane. Both sides of a choice are computed, so a failure is a mark on a lane, which a choice may
 * discard, and only a marked result is an error. */
#include "core/arithmetic/evaluate.h"

#include "core/arithmetic/dot.h"
#include "core/arithmetic/evaluator/copy.h"
#include "core/arithmetic/evaluator/lanes.h"
#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/variables.h"
#include "core/ir/walk.h"

#include <string.h>

enum { LONGEST_RUN = 512 };

/* A bit for each axis. The axes past the 62nd share the last. */
typedef uint64_t AxisSet;
#define ALL_AXES UINT64_MAX
#define LAST_AXIS (1ULL << 63)

/* The bit that every step has, and that no axis owns. */
#define NO_AXIS 1ULL

typedef struct Instruction {
    Operation operation; /* Its kind may also be LOAD or REQUIRE. A literal or an axis has none. */
    struct Instruction *operands[MOST_LANEWISE_OPERANDS];
    const FlatArray *array;
    struct RunningReduction *reduction; /* If set, it computes the operand first. */
    AxisSet axes;
    Lane *values;
    uint8_t *marks;       /* 0, or one more than a Failure. Only read if `marked`. */
    bool uniform, spread; /* All lanes equal the first; and they have been written. */
    bool marked;
} Instruction;

typedef struct {
    LIST(Instruction *) steps; /* Operands first. */
    Map step_of;
} InstructionList;

/* Counts through every point of some axes, the last fastest. */
typedef struct {
    Instruction *axis;
    int64_t position, extent;
} Counter;

typedef LIST(Counter) Odometer;

typedef struct RunningReduction {
    InstructionList body;
    Instruction *source, *initial, *totals[2]; /* Each total is computed from the other. */
    Odometer odometer;
    LIST(Instruction *) extents;
} RunningReduction;

typedef struct {
    Context *context;
    Arena *arena;
    const Map *arrays;
    Map axes;
    size_t capacity, count; /* Of lanes. */
    AxisSet loaded;         /* The axes that loads depend on. */

    /* The load from the largest array. */
    Node *main_offset;
    int64_t main_count;
} Evaluator;

/* Compiling */

static Instruction *new_step(Evaluator *evaluator) {
    Instruction *step = ARENA_NEW(evaluator->arena, Instruction, 1);
    step->axes = NO_AXIS;
    step->values = ARENA_NEW(evaluator->arena, Lane, evaluator->capacity);
    step->marks = ARENA_NEW(evaluator->arena, uint8_t, evaluator->capacity);
    return step;
}

static void set_uniform(Instruction *step, int64_t bits) {
    step->values[0].integer = bits;
    step->uniform = true;
    step->spread = false;
}

static Instruction *axis_step(Evaluator *evaluator, Node *axis) {
    Instruction *step = map_get(&evaluator->axes, axis);
    if (!step) {
        step = new_step(evaluator);
        step->axes |= evaluator->axes.count < 62 ? 2ULL << evaluator->axes.count : LAST_AXIS;
        map_put(&evaluator->axes, axis, step);
    }
    return step;
}

static Instruction *compile(Evaluator *evaluator, InstructionList *program, Node *node);

static Instruction *add_step(Evaluator *evaluator, InstructionList *program, Operation operation, Node *const *operands,
                             size_t count) {
    Instruction *step = new_step(evaluator);
    step->operation = operation;
    for (size_t i = 0; i < count; i++) {
        step->operands[i] = compile(evaluator, program, operands[i]);
        step->axes |= step->operands[i]->axes;
    }
    LIST_PUSH(evaluator->arena, &program->steps, step);
    return step;
}

static Instruction *compile_choice(Evaluator *evaluator, InstructionList *program, Node *condition, Node *then,
                                   Node *otherwise) {
    return add_step(evaluator, program, (Operation){.kind = NODE_SELECT}, NODES(condition, then, otherwise));
}

static Instruction *compile_load(Evaluator *evaluator, InstructionList *program, Node *load) {
    Context *context = evaluator->context;
    Node *buffer = load->operands[LOAD_BUFFER], *mask = load->operands[LOAD_MASK];
    if (mask)
        return compile_choice(evaluator, program, mask, node_with(context, load, LOAD_MASK, NULL),
                              make_integer(context, load->dtype, 0));
    Node *offset = flatten_indices(context, buffer_shape(buffer), load->operands + LOAD_INDICES);
    Instruction *step =
        add_step(evaluator, program, (Operation){.kind = NODE_LOAD, .result = load->dtype}, NODES(offset));
    step->array = map_get(evaluator->arrays, buffer);
    evaluator->loaded |= step->axes;
    if (step->array->count > evaluator->main_count) {
        evaluator->main_offset = offset;
        evaluator->main_count = step->array->count;
    }
    return step;
}

/* Each axis runs to its greatest extent in any lane, and the lanes that it has passed take the identity. */
static Instruction *compile_reduce(Evaluator *evaluator, InstructionList *program, Node *reduce) {
    Context *context = evaluator->context;
    NodeKind combiner = (NodeKind)reduce->value.integer;
    Node *source = reduce_source(reduce);
    RunningReduction *reduction = ARENA_NEW(evaluator->arena, RunningReduction, 1);
    AxisSet own = 0, used = 0;
    NODE_FOR_EACH (axis, reduce_axes(reduce)) {
        Instruction *counter = axis_step(evaluator, *axis), *extent = compile(evaluator, program, axis_extent(*axis));
        LIST_PUSH(evaluator->arena, &reduction->odometer, (Counter){.axis = counter});
        LIST_PUSH(evaluator->arena, &reduction->extents, extent);
        own |= counter->axes & ~LAST_AXIS;
        used |= extent->axes;
        if (axis_extent(*axis)->kind != NODE_INTEGER)
            source = SELECT(LESS(*axis, axis_extent(*axis)), source, make_identity(context, combiner, source->dtype));
    }
    reduction->body.step_of.arena = evaluator->arena;
    reduction->source = compile(evaluator, &reduction->body, source);

    /* A long float32 sum in one order would lose digits. */
    bool widens = combiner == NODE_ADD && dtype_equal(reduce->dtype, DTYPE_FLOAT(32));
    DataType wide = widens ? DTYPE_FLOAT(64) : reduce->dtype;
    NodeKind kind = combiner == NODE_AND ? NODE_MINIMUM : combiner == NODE_OR ? NODE_MAXIMUM : combiner;
    for (size_t i = 0; i < 2; i++) {
        reduction->totals[i] = new_step(evaluator);
        reduction->totals[i]->operation = (Operation){kind, 0, wide, wide};
    }
    reduction->initial = compile(evaluator, program, reduce->operands[REDUCE_INITIAL]);
    Instruction *step = add_step(evaluator, program, (Operation){NODE_CAST, 0, wide, reduce->dtype}, NULL, 0);
    step->reduction = reduction;
    step->axes |= (reduction->source->axes & ~own) | reduction->initial->axes | used;
    return step;
}

static Instruction *compile_node(Evaluator *evaluator, InstructionList *program, Node *node) {
    Node *const *operands = node->operands, *definition = dot_definition(node);
    if (definition)
        return compile(evaluator, program, definition);
    switch (node->kind) {
    case NODE_INTEGER:
    case NODE_FLOAT: {
        Instruction *literal = new_step(evaluator);
        set_uniform(literal, node->value.integer);
        return literal;
    }
    case NODE_VARIABLE: return axis_step(evaluator, node);
    case NODE_AND:
        return compile_choice(evaluator, program, operands[BINARY_LEFT], operands[BINARY_RIGHT], operands[BINARY_LEFT]);
    case NODE_OR:
        return compile_choice(evaluator, program, operands[BINARY_LEFT], operands[BINARY_LEFT], operands[BINARY_RIGHT]);
    case NODE_SELECT:
    case NODE_IF_THEN_ELSE:
        return compile_choice(evaluator, program, operands[CHOICE_CONDITION], operands[CHOICE_THEN],
                              operands[CHOICE_ELSE]);
    case NODE_LET:
        return compile(
            evaluator, program,
            node_replace(evaluator->context, operands[LET_RESULT], operands[LET_VARIABLE], operands[LET_VALUE]));
    case NODE_LOAD: return compile_load(evaluator, program, node);
    case NODE_REDUCE: return compile_reduce(evaluator, program, node);
    default: {
        Operation operation = {node->kind, node->value.integer, operands[FIRST_OPERAND]->dtype, node->dtype};
        return add_step(evaluator, program, operation, operands, node->count);
    }
    }
}

static Instruction *compile(Evaluator *evaluator, InstructionList *program, Node *node) {
    Instruction *step = map_get(&program->step_of, node);
    if (!step) {
        step = compile_node(evaluator, program, node);
        map_put(&program->step_of, node, step);
    }
    return step;
}

/* Running */

static void spread(const Evaluator *evaluator, Instruction *step) {
    if (!step->uniform || step->spread)
        return;
    Lane *values = step->values;
    uint64_t first = values[0].bits;
    for (size_t i = 0, end = evaluator->capacity; i < end; i++)
        values[i].bits = first;
    if (step->marked)
        memset(step->marks, step->marks[0], evaluator->capacity);
    step->spread = true;
}

static void mark(Instruction *step, size_t lane, size_t count, uint8_t failure) {
    if (!step->marked)
        memset(step->marks, 0, count);
    step->marked = true;
    if (!step->marks[lane])
        step->marks[lane] = failure;
}

static void inherit_marks(Instruction *step, const Instruction *operand, size_t count) {
    for (size_t i = 0; operand && operand->marked && i < count; i++)
        if (operand->marks[i])
            mark(step, i, count, operand->marks[i]);
}

static void mark_zeros(Instruction *step, const Instruction *operand, size_t count, Failure failure) {
    for (size_t i = 0; i < count; i++)
        if (!operand->values[i].bits)
            mark(step, i, count, (uint8_t)(failure + 1));
}

static void inherit_chosen_marks(Instruction *step, size_t count) {
    Instruction *const *operands = step->operands;
    for (size_t i = 0; (operands[CHOICE_THEN]->marked || operands[CHOICE_ELSE]->marked) && i < count; i++) {
        const Instruction *chosen = operands[operands[CHOICE_CONDITION]->values[i].bits ? 1 : 2];
        if (chosen->marked && chosen->marks[i])
            mark(step, i, count, chosen->marks[i]);
    }
}

/* Marks the lanes whose offset is outside the array. Returns offsets that are all inside, or NULL if none can be. */
static const Lane *check_offsets(Instruction *step, const Lane *offsets, const FlatArray *array, size_t count) {
    uint64_t signs = 0, last = (uint64_t)array->count - 1;
    for (size_t i = 0; i < count; i++)
        signs |= offsets[i].bits | (last - offsets[i].bits);
    if (!(signs >> 63))
        return offsets;
    for (size_t i = 0; i < count; i++) {
        bool inside = offsets[i].bits < (uint64_t)array->count;
        step->values[i].bits = inside ? offsets[i].bits : 0;
        if (!inside)
            mark(step, i, count, FAILURE_INDEX + 1);
    }
    return array->count ? step->values : NULL;
}

/* Readies the operands, and returns how many lanes the step must compute. */
static size_t begin_step(const Evaluator *evaluator, Instruction *step, const Lane *inputs[3]) {
    step->uniform = true;
    step->spread = step->marked = false;
    for (size_t i = 0; i < 3 && step->operands[i]; i++) {
        step->uniform &= step->operands[i]->uniform;
        inputs[i] = step->operands[i]->values;
    }
    for (size_t i = 0; i < 3 && step->operands[i] && !step->uniform; i++)
        spread(evaluator, step->operands[i]);
    return step->uniform ? 1 : evaluator->count;
}

ANY_WIDTH static void run_step(const Evaluator *evaluator, Instruction *step) {
    const Operation *operation = &step->operation;
    const Lane *inputs[3] = {step->values, step->values, step->values};
    size_t count = begin_step(evaluator, step, inputs);
    for (size_t i = 0; i < (operation->kind == NODE_SELECT ? 1 : 3); i++)
        inherit_marks(step, step->operands[i], count);
    if (operation->kind == NODE_LOAD) {
        const Lane *offsets = check_offsets(step, inputs[0], step->array, count);
        if (offsets)
            lanes_load(operation->result, step->values, step->array->bytes, offsets, count);
    } else if (operation->kind == NODE_REQUIRE) {
        mark_zeros(step, step->operands[REQUIRE_CONDITION], count, (Failure)operation->value);
        memcpy(step->values, inputs[1], count * sizeof(Lane));
    } else {
        lanes_compute(operation, step->values, inputs, count);
    }
    if (operation->kind == NODE_SELECT)
        inherit_chosen_marks(step, count);
    if (kind_is_in(operation->kind, KINDS_DIVISION) && !dtype_is_float(operation->result))
        mark_zeros(step, step->operands[BINARY_RIGHT], count, FAILURE_DIVISION);
}

/* Sets every axis to zero. False if there are no points. */
static bool odometer_start(Odometer *odometer) {
    bool any = true;
    LIST_FOR_EACH (counter, odometer) {
        set_uniform(counter->axis, counter->position = 0);
        any &= counter->extent > 0;
    }
    return any;
}

/* Moves to the next point, and returns the axes that changed: none after the last point. */
static AxisSet odometer_advance(Odometer *odometer) {
    AxisSet changed = 0;
    for (size_t i = odometer->count; i--;) {
        Counter *counter = &odometer->items[i];
        counter->position = counter->position + 1 < counter->extent ? counter->position + 1 : 0;
        set_uniform(counter->axis, counter->position);
        changed |= counter->axis->axes & ~NO_AXIS;
        if (counter->position)
            return changed;
    }
    return 0;
}

static int64_t greatest_lane(const Evaluator *evaluator, const Instruction *step) {
    int64_t greatest = 0;
    for (size_t i = 0; i < (step->uniform ? 1 : evaluator->count); i++)
        if (step->values[i].integer > greatest && !(step->marked && step->marks[i]))
            greatest = step->values[i].integer;
    return greatest;
}

static void run_program(const Evaluator *evaluator, const InstructionList *program, AxisSet changed);

static void run_reduce(const Evaluator *evaluator, Instruction *step) {
    RunningReduction *reduction = step->reduction;
    for (size_t i = 0; i < reduction->odometer.count; i++)
        reduction->odometer.items[i].extent = greatest_lane(evaluator, reduction->extents.items[i]);
    Instruction *total = reduction->initial;
    for (AxisSet changed = odometer_start(&reduction->odometer) ? ALL_AXES : 0; changed;
         changed = odometer_advance(&reduction->odometer)) {
        run_program(evaluator, &reduction->body, changed);
        Instruction *next = reduction->totals[total == reduction->totals[0]];
        next->operands[BINARY_LEFT] = total;
        next->operands[BINARY_RIGHT] = reduction->source;
        run_step(evaluator, next);
        total = next;
    }
    step->operands[UNARY_OPERAND] = total;
    run_step(evaluator, step);
}

static void run_program(const Evaluator *evaluator, const InstructionList *program, AxisSet changed) {
    for (size_t i = 0; i < program->steps.count; i++) {
        Instruction *step = program->steps.items[i];
        if (step->axes & changed)
            (step->reduction ? run_reduce : run_step)(evaluator, step);
    }
}

/* Stages */

/* Gives an axis its values at `count` points from `first`, where it holds each value for `period` points. Returns the
 * axis if that changed it. */
static AxisSet fill_axis(const Counter *counter, int64_t period, int64_t first, size_t count) {
    Instruction *axis = counter->axis;
    int64_t value = first / period % counter->extent, left = period - first % period;
    if (left >= (int64_t)count) {
        bool same = axis->uniform && axis->values[0].integer == value;
        if (!same)
            set_uniform(axis, value);
        return same ? 0 : axis->axes & ~NO_AXIS;
    }
    if (first && LONGEST_RUN % (period * counter->extent) == 0)
        return 0;
    for (size_t i = 0; i < count; i++) {
        axis->values[i].integer = value;
        if (!--left) {
            left = period;
            value = value + 1 < counter->extent ? value + 1 : 0;
        }
    }
    axis->uniform = false;
    return axis->axes & ~NO_AXIS;
}

static AxisSet fill_axes(const Odometer *across, int64_t first, size_t count) {
    AxisSet changed = 0;
    int64_t period = 1;
    for (size_t i = across->count; i--; period *= across->items[i].extent)
        changed |= fill_axis(&across->items[i], period, first, count);
    return changed;
}

static void report_marks(const Evaluator *evaluator, const Node *stage, const Instruction *step) {
    Context *context = evaluator->context;
    for (size_t i = 0; step->marked && i < evaluator->count; i++)
        if (step->marks[i])
            diagnostics_fail(context->diagnostics, stage->location ? stage->location : context->location,
                             "%s, in a value that is computed from constants",
                             failure_message((Failure)(step->marks[i] - 1)));
}

static void store_run(const Evaluator *evaluator, const Node *stage, Instruction *value, Instruction *offset,
                      Instruction *check) {
    Node *buffer = stage->operands[STAGE_BUFFER];
    const FlatArray *target = map_get(evaluator->arrays, buffer);
    spread(evaluator, value);
    spread(evaluator, offset);
    inherit_marks(check, value, evaluator->count);
    inherit_marks(check, offset, evaluator->count);
    check_offsets(check, offset->values, target, evaluator->count);
    report_marks(evaluator, stage, check);
    lanes_store(buffer->dtype, value->values, target->bytes, offset->values, evaluator->count);
}

static int64_t count_points(Context *context, const Node *axes) {
    int64_t points = 1;
    NODE_FOR_EACH (axis, axes)
        if (__builtin_mul_overflow(points, axis_extent(*axis)->value.integer, &points))
            CONTEXT_FAIL(context, "a constant tensor is too large to compute");
    return points;
}

/* Axes that do not move the main load by a fixed step count as the slowest. */
static uint64_t main_stride(const Evaluator *evaluator, Node *axis) {
    const Node *stride = stride_of(evaluator->context, evaluator->main_offset, axis);
    return node_is(stride, NODE_INTEGER) && stride->value.integer > 0 ? (uint64_t)stride->value.integer : UINT64_MAX;
}

/* A stage that reads more than it writes goes through its points in the order of what it reads. For
 * `out[n, b] = max(w[b * 32 + k, n] for k)`, the lanes of a run then take neighbouring `n`. */
static Node *axes_in_order(const Evaluator *evaluator, Node *axes, int64_t points) {
    if (evaluator->main_count <= points)
        return axes;
    Node **order = arena_copy(evaluator->arena, axes->operands, axes->count * sizeof(Node *));
    for (size_t i = 1; i < axes->count; i++) {
        size_t place = i;
        for (; place && main_stride(evaluator, order[place - 1]) < main_stride(evaluator, axes->operands[i]); place--)
            order[place] = order[place - 1];
        order[place] = axes->operands[i];
    }
    return make_list(evaluator->context, order, axes->count);
}

/* Runs go across the axes that loads depend on. The others are stepped through inside a run, so that its loads are
 * done once; unless that would leave the runs short. */
static int64_t divide_axes(Evaluator *evaluator, const Node *axes, Odometer *across, Odometer *within) {
    int64_t loaded_points = 1, points = 1;
    NODE_FOR_EACH (axis, axes)
        if (axis_step(evaluator, *axis)->axes & evaluator->loaded & ~NO_AXIS)
            loaded_points *= axis_extent(*axis)->value.integer;
    NODE_FOR_EACH (axis, axes) {
        Counter counter = {axis_step(evaluator, *axis), 0, axis_extent(*axis)->value.integer};
        bool is_across = loaded_points < LONGEST_RUN || counter.axis->axes & evaluator->loaded & ~NO_AXIS;
        LIST_PUSH(evaluator->arena, is_across ? across : within, counter);
        points *= is_across ? counter.extent : 1;
    }
    return points;
}

static void run_stage(Context *context, Arena *arena, const Map *arrays, Node *stage) {
    int64_t points = count_points(context, stage_axes(stage));
    if (!points || evaluate_copy(context, arrays, stage))
        return;
    size_t capacity = points < LONGEST_RUN ? (size_t)points : LONGEST_RUN;
    Evaluator evaluator = {context, arena, arrays, .axes = {.arena = arena}, .capacity = capacity};
    InstructionList program = {.step_of = {.arena = arena}};
    Node *shape = buffer_shape(stage->operands[STAGE_BUFFER]);
    Instruction *value = compile(&evaluator, &program, stage_value(stage)), *check = new_step(&evaluator);
    Instruction *offset =
        compile(&evaluator, &program, flatten_indices(context, shape, stage->operands[STAGE_INDICES]->operands));
    Odometer across = {0}, within = {0};
    points = divide_axes(&evaluator, axes_in_order(&evaluator, stage_axes(stage), points), &across, &within);
    odometer_start(&within);
    AxisSet changed = ALL_AXES, stepped = 0;
    for (int64_t first = 0; first < points; first += LONGEST_RUN) {
        evaluator.count = points - first < LONGEST_RUN ? (size_t)(points - first) : LONGEST_RUN;
        changed |= stepped | fill_axes(&across, first, evaluator.count);
        do {
            run_program(&evaluator, &program, changed);
            store_run(&evaluator, stage, value, offset, check);
            changed = odometer_advance(&within);
            stepped |= changed;
        } while (changed);
    }
}

/* What can be evaluated */

/* `state` is the set of variables and buffers that are defined. */
static WalkStep check_expression(void *state, Node *node) {
    Map *defined = state;
    if (node->kind == NODE_LIST)
        return WALK_CONTINUE;
    if (node->dtype.lanes != 1 || node->dtype.code == TYPE_HANDLE)
        return WALK_ABORT;
    node_note_bound(defined, node);
    switch (node->kind) {
    case NODE_BUFFER:
    case NODE_VARIABLE: return map_get(defined, node) ? WALK_PRUNE : WALK_ABORT;
    case NODE_REDUCE:
        NODE_FOR_EACH (axis, reduce_axes(node))
            if (axis_extent(*axis)->summary)
                return WALK_ABORT;
        return WALK_CONTINUE;
    case NODE_INTEGER:
    case NODE_FLOAT:
    case NODE_LET:
    case NODE_REQUIRE:
    case NODE_LOAD:
    case NODE_INTRINSIC: return WALK_CONTINUE;
    default: return node_is_in(node, KINDS_LANEWISE) ? WALK_CONTINUE : WALK_ABORT;
    }
}

/* Entry points */

typedef struct {
    Context *context;
    Map arrays; /* In an arena of its own, which also holds the function's buffers and steps. */
    Node *body;
} Fold;

static FlatArray *add_array(Fold *fold, Node *buffer, const void *bytes) {
    FlatArray *array = ARENA_NEW(fold->arrays.arena, FlatArray, 1);
    *array = (FlatArray){(char *)bytes, make_product(fold->context, buffer_shape(buffer))->value.integer};
    map_put(&fold->arrays, buffer, array);
    return array;
}

static void run_statement(Fold *fold, Node *statement) {
    if (statement->kind == NODE_SEQUENCE) {
        NODE_FOR_EACH (inner, statement)
            run_statement(fold, *inner);
    } else if (statement->kind == NODE_ALLOCATE) {
        Node *buffer = statement->operands[ALLOCATE_BUFFER];
        FlatArray *array = add_array(fold, buffer, NULL);
        array->bytes = arena_allocate(fold->arrays.arena, (size_t)array->count, (size_t)dtype_bytes(buffer->dtype));
    } else {
        run_stage(fold->context, fold->arrays.arena, &fold->arrays, statement);
    }
}

static void run_fold(void *state) {
    Fold *fold = state;
    run_statement(fold, fold->body);
}

void evaluate_fold(Context *context, Node *function, const Bytes *arguments, void *result) {
    Fold fold = {context, {.arena = arena_create()}, function->operands[FUNCTION_BODY]};
    Node *parameters = function->operands[FUNCTION_PARAMETERS];
    for (size_t i = 0; i < parameters->count; i++)
        add_array(&fold, parameters->operands[i], i + 1 < parameters->count ? arguments[i].data : result);
    bool succeeded = diagnostics_protect(context->diagnostics, run_fold, &fold);
    arena_destroy(fold.arrays.arena);
    if (!succeeded)
        diagnostics_stop(context->diagnostics);
}

Node *evaluate_scalar(Context *context, Node *expression) {
    if (expression->kind == NODE_INTEGER || expression->kind == NODE_FLOAT)
        return expression;
    Arena *arena = context->arena;
    if (!node_walk(context, expression, check_expression, &(Map){.arena = arena}))
        return NULL;
    Evaluator evaluator = {context, arena, .axes = {.arena = arena}, .capacity = 1, .count = 1};
    InstructionList program = {.step_of = {.arena = arena}};
    Instruction *step = compile(&evaluator, &program, expression);
    run_program(&evaluator, &program, ALL_AXES);
    if (step->marked)
        return NULL;
    DataType dtype = expression->dtype;
    return dtype_is_float(dtype) ? make_float(context, dtype, step->values[0].real)
                                 : make_integer(context, dtype, step->values[0].integer);
}
