/* Inference and lowering. Both run the row's one function on stand-ins for the operands, and that run is remembered as
 * a recipe for every call with the same types and attributes. So a model with a hundred calls of `R.add` on float32
 * tensors of (8, 64) runs the row once, and its calls share one PRIM_FUNC.
 *
 * If an operand's rank or dtype is unknown, the row is run on several guesses. The type is what all guesses that work
 * agree on: `R.sum(x)` of an unknown rank has rank 0. Such a call can be typed but not lowered. */
#include "core/ir/print.h"
#include "core/ir/walk.h"
#include "core/operators/draft.h"
#include "core/relax/types/type.h"

/* What stands in for ranks and dtypes that are not known. */
typedef struct {
    int first_rank, other_rank;
    DataType dtype;
} TypeGuess;

/* One run of a row's function. */
typedef struct {
    Builder *builder;
    TypeGuess guess;
    int unknown_ranks, unknown_dtypes;
    Node *unknown;        /* The first type that needed a guess. */
    DataType known_dtype; /* That of the first operand that has one. */
    NodeList stand_ins;   /* A variable for each tensor and tuple variable among the arguments, in order. */
    Node *result;
} OperatorTrial;

typedef struct {
    Node *type;
    OperatorTrial trial;
    Node *body; /* Made when first lowered. */
    Map roles;
} OperatorRecipe;

static size_t argument_count(const Builder *builder) {
    return operator_signature(builder->context, builder->row)->count;
}

static ParameterKind parameter_kind(const Builder *builder, size_t position) {
    return operator_signature(builder->context, builder->row)->items[position].kind;
}

/* Whether only the argument's type matters to a recipe. */
static bool needs_stand_in(Context *context, Node *value) {
    if (!value || value->kind == NODE_TUPLE)
        return false;
    NodeKind kind = type_of(context, value)->kind;
    return kind == NODE_TENSOR_TYPE || kind == NODE_TUPLE_TYPE;
}

/* An argument with types in place of the values that need stand-ins, which are appended to `values`. */
static Node *abstract(Context *context, Node *value, NodeList *values) {
    if (needs_stand_in(context, value)) {
        if (values)
            LIST_PUSH(context->arena, values, value);
        return type_of(context, value);
    }
    if (!node_is(value, NODE_TUPLE))
        return value;
    Node **items = ARENA_NEW(context->arena, Node *, value->count);
    for (size_t i = 0; i < value->count; i++)
        items[i] = abstract(context, value->operands[i], values);
    return make_list(context, items, value->count);
}

/* Running a row */

/* A tensor's or shape's type with guesses for what it leaves open. */
static Node *complete(OperatorTrial *trial, Node *type, ParameterKind kind) {
    DataType dtype = type->dtype;
    int64_t rank = type->value.integer;
    bool lacks_dtype = type->kind == NODE_TENSOR_TYPE && dtype_is_void(dtype);
    if (!trial->unknown && (lacks_dtype || rank == UNKNOWN_RANK))
        trial->unknown = type;
    if (dtype.lanes > 1 || dtype.code == TYPE_HANDLE)
        builder_fail(trial->builder, "the elements of a tensor must be numbers or bools");
    if (rank == UNKNOWN_RANK)
        rank = trial->unknown_ranks++ ? trial->guess.other_rank : trial->guess.first_rank;
    if (kind == PARAMETER_INDICES || kind == PARAMETER_MASK) {
        dtype = !lacks_dtype ? dtype : kind == PARAMETER_MASK ? DTYPE_BOOL : DTYPE_INDEX;
    } else if (lacks_dtype) {
        trial->unknown_dtypes++;
        dtype = trial->guess.dtype;
    } else if (dtype_is_void(trial->known_dtype)) {
        trial->known_dtype = dtype;
    }
    return node_create(trial->builder->context, type->kind, dtype, INTEGER_VALUE(rank), type->operands, type->count);
}

static Node *prepare_variable(OperatorTrial *trial, Node *variable, ParameterKind kind);

static Node *prepare_fields(OperatorTrial *trial, Node *tuple, ParameterKind kind) {
    Context *context = trial->builder->context;
    const Node *type = type_of(context, tuple);
    Node **fields = ARENA_NEW(context->arena, Node *, type->count);
    for (size_t i = 0; i < type->count; i++) {
        Node *field = make_typed_variable(context, "field", type->operands[i]);
        Node *value = make_field(context, tuple, (int64_t)i);
        draft_add_host(trial->builder, MAKE(context, NODE_BIND, field, value));
        if (!dtype_is_void(field->dtype))
            LIST_PUSH(context->arena, &trial->builder->draft->new_sizes, field);
        fields[i] = prepare_variable(trial, field, kind);
    }
    return make_node(context, NODE_TUPLE, fields, type->count);
}

static Node *prepare_variable(OperatorTrial *trial, Node *variable, ParameterKind kind) {
    Builder *builder = trial->builder;
    Node *type = type_of(builder->context, variable);
    if (type->kind == NODE_TUPLE_TYPE)
        return prepare_fields(trial, variable, kind);
    if (type->kind == NODE_SHAPE_TYPE)
        return draft_input_shape(builder, variable, (int)complete(trial, type, kind)->value.integer);
    if (type->kind != NODE_TENSOR_TYPE)
        return kind == PARAMETER_SCALARS ? CAST(DTYPE_INDEX, variable) : variable;
    return builder_input(builder, node_with(builder->context, variable, VARIABLE_TYPE, complete(trial, type, kind)));
}

/* An argument as a row's function sees it. */
static Node *prepare(OperatorTrial *trial, Node *value, const Parameter *parameter) {
    Context *context = trial->builder->context;
    if (needs_stand_in(context, value)) {
        value = make_typed_variable(context, parameter->name, type_of(context, value));
        LIST_PUSH(context->arena, &trial->stand_ins, value);
    }
    if (node_is(value, NODE_VARIABLE))
        return prepare_variable(trial, value, parameter->kind);
    if (!node_is(value, NODE_TUPLE))
        return value;
    Node **items = ARENA_NEW(context->arena, Node *, value->count);
    for (size_t i = 0; i < value->count; i++)
        items[i] = prepare(trial, value->operands[i], parameter);
    return make_node(context, NODE_TUPLE, items, value->count);
}

static OperatorTrial trial_start(Context *context, const Operator *row, Node *const *arguments, TypeGuess guess) {
    OperatorTrial trial = {.builder = builder_for_call(context, row, arguments), .guess = guess};
    const Signature *signature = operator_signature(context, row);
    for (size_t i = 0; i < signature->count; i++)
        if (signature->items[i].kind < PARAMETER_INT)
            trial.builder->arguments[i] = prepare(&trial, arguments[i], &signature->items[i]);
    return trial;
}

static void trial_run(void *state) {
    OperatorTrial *trial = state;
    Builder *builder = trial->builder;
    for (size_t i = 0; i < argument_count(builder); i++)
        if (parameter_kind(builder, i) == PARAMETER_INDICES && builder->arguments[i])
            builder_require_integer(builder, builder->arguments[i]);
    builder->context->sized_operator = builder->row->name;
    trial->result = builder->row->build(builder);
    builder->context->sized_operator = NULL;
}

/* Inference */

/* What a type outside the call can say for a SHAPE: itself, a shape variable, or nothing. */
static Node *outer_shape(const Builder *builder, Node *shape) {
    const Draft *draft = builder->draft;
    LIST_FOR_EACH (known, &draft->shape_variables)
        if (known->shape == shape)
            return known->variable;
    LIST_FOR_EACH (size, &draft->new_sizes)
        if (node_uses(builder->context, shape, *size))
            return NULL;
    return shape;
}

static Node *outer_type(const Builder *builder, Node *result) {
    Context *context = builder->context;
    if (result->kind == NODE_BUFFER) {
        Node *shape = buffer_shape(result);
        return node_with(context, make_tensor_type(context, result->dtype, shape), TYPE_SHAPE,
                         outer_shape(builder, shape));
    }
    if (result->kind == NODE_SHAPE)
        return node_with(context, type_of(context, result), TYPE_SHAPE,
                         outer_shape(builder, result) == result ? result : NULL);
    if (result->kind != NODE_TUPLE)
        return result->kind == NODE_TENSOR_TYPE ? result : type_of(context, result);
    Node **types = ARENA_NEW(context->arena, Node *, result->count);
    for (size_t i = 0; i < result->count; i++)
        types[i] = outer_type(builder, result->operands[i]);
    return make_node(context, NODE_TUPLE_TYPE, types, result->count);
}

/* Edits the tensor types in a result's type: `forgotten` becomes an unknown dtype, and a vdevice is added. */
static Node *adjust_tensors(Context *context, Node *type, DataType forgotten, Node *vdevice) {
    if (type->kind == NODE_TENSOR_TYPE)
        return node_create(context, type->kind, dtype_equal(type->dtype, forgotten) ? DTYPE_VOID : type->dtype,
                           type->value, NODES(type->operands[TYPE_SHAPE], vdevice));
    if (type->kind != NODE_TUPLE_TYPE)
        return type;
    Node **fields = ARENA_NEW(context->arena, Node *, type->count);
    for (size_t i = 0; i < type->count; i++)
        fields[i] = adjust_tensors(context, type->operands[i], forgotten, vdevice);
    return node_rebuild(context, type, fields, type->count);
}

/* Where an operand's rank or dtype is unknown, the result is what all workable guesses agree on. */
typedef struct {
    const OperatorTrial *model;
    Node *type;
    TypeGuess best_failure; /* The one that passed most checks: its error is the one worth telling. */
    int best_checks;
} Consensus;

static OperatorTrial trial_like(const OperatorTrial *model, TypeGuess guess) {
    const Builder *builder = model->builder;
    return trial_start(builder->context, builder->row, builder->draft->given, guess);
}

static bool try_guess(Consensus *consensus, TypeGuess guess) {
    OperatorTrial trial = trial_like(consensus->model, guess);
    Context *context = trial.builder->context;
    if (diagnostics_try(context->diagnostics, trial_run, &trial)) {
        Node *type = outer_type(trial.builder, trial.result);
        consensus->type = consensus->type ? type_join(context, consensus->type, type) : type;
        return true;
    }
    if (trial.builder->draft->checks_passed > consensus->best_checks) {
        consensus->best_checks = trial.builder->draft->checks_passed;
        consensus->best_failure = guess;
    }
    return false;
}

static bool try_ranks(Consensus *consensus, DataType dtype) {
    static const int RANKS[] = {1, 2, 4, 3, 0, 5, 6, 9};
    size_t firsts = consensus->model->unknown_ranks > 0 ? COUNT_OF(RANKS) : 1;
    size_t others = consensus->model->unknown_ranks > 1 ? COUNT_OF(RANKS) : 1;
    bool worked = false;
    for (size_t i = 0; i < firsts * others; i++)
        worked |= try_guess(consensus, (TypeGuess){RANKS[i / others], RANKS[i % others], dtype});
    return worked;
}

static Node *agreed_type(const OperatorTrial *model) {
    const DataType guesses[] = {model->known_dtype, DTYPE_FLOAT(32), DTYPE_FLOAT(16),
                                DTYPE_INT(64),      DTYPE_INT(8),    DTYPE_BOOL};
    Consensus consensus = {.model = model, .best_checks = -1};
    DataType last_working = DTYPE_VOID;
    int working = 0;
    for (size_t i = 0; i < COUNT_OF(guesses) && working < 2; i++) {
        if (dtype_is_void(guesses[i]) || (i && dtype_equal(guesses[i], guesses[0])))
            continue;
        if (try_ranks(&consensus, guesses[i])) {
            working++;
            last_working = guesses[i];
        }
        if (!model->unknown_dtypes)
            break;
    }
    if (!consensus.type) {
        OperatorTrial failing = trial_like(model, consensus.best_failure);
        trial_run(&failing);
    }
    bool was_forced = model->unknown_dtypes && working == 1;
    return adjust_tensors(model->builder->context, consensus.type, was_forced ? last_working : DTYPE_VOID, NULL);
}

static Node *common_vdevice(Builder *builder, Node *key) {
    Node *vdevice = NULL;
    NodeList types = node_collect(builder->context, key, NODE_TENSOR_TYPE);
    LIST_FOR_EACH (type, &types) {
        Node *own = (*type)->operands[TYPE_DEVICE];
        if (own && vdevice && own != vdevice)
            builder_fail(builder, "the operands are on different devices");
        vdevice = own ? own : vdevice;
    }
    return vdevice;
}

static Node *refine(Context *context, const Operator *row, Node *const *arguments, Node *built) {
    return row->infer ? row->infer(builder_for_call(context, row, arguments), built) : built;
}

static OperatorRecipe *make_recipe(Context *context, const Operator *row, Node *const *arguments, Node *key) {
    OperatorRecipe *recipe = ARENA_NEW(context->arena, OperatorRecipe, 1);
    OperatorTrial *trial = &recipe->trial;
    *trial = trial_start(context, row, arguments, (TypeGuess){.dtype = DTYPE_FLOAT(32)});
    if (!trial->unknown)
        trial_run(trial);
    Node *type = trial->unknown ? agreed_type(trial) : outer_type(trial->builder, trial->result);
    type = adjust_tensors(context, type, DTYPE_VOID, common_vdevice(trial->builder, key));
    recipe->type = refine(context, row, arguments, type);
    return recipe;
}

/* Appends the arguments that the recipe's stand-ins are for to `values`, if that is not NULL. */
static OperatorRecipe *find_recipe(Context *context, const Operator *row, Node *const *arguments, NodeList *values) {
    const Signature *signature = operator_signature(context, row);
    Node **parts = ARENA_NEW(context->arena, Node *, signature->count + 1);
    for (size_t i = 0; i < signature->count; i++)
        parts[i] = signature->items[i].kind < PARAMETER_INT ? abstract(context, arguments[i], values) : arguments[i];
    parts[signature->count] = make_named(context, NODE_OPERATOR, row->name);
    Node *key = make_list(context, parts, signature->count + 1);
    OperatorRecipe *recipe = map_get(&context->operator_calls, key);
    if (!recipe)
        map_put(&context->operator_calls, key, recipe = make_recipe(context, row, arguments, key));
    return recipe;
}

Node *operator_result_type(Context *context, const Operator *row, Node *const *arguments) {
    return row->build ? find_recipe(context, row, arguments, NULL)->type : refine(context, row, arguments, NULL);
}

/* Lowering */

/* A recipe's statements for one call: its own arguments, and new variables for all that the recipe defines. */
typedef struct {
    Context *context;
    const OperatorRecipe *recipe;
    NodeList values;
    const char *name;
} Instance;

/* Recipe.roles holds, for a stand-in, its place in the trial's stand_ins; for a variable that the recipe defines,
 * itself. */
static void note_roles(Context *context, OperatorRecipe *recipe) {
    recipe->roles.arena = context->arena;
    LIST_FOR_EACH (stand_in, &recipe->trial.stand_ins)
        map_put(&recipe->roles, *stand_in, stand_in);
    LIST_FOR_EACH (size, &recipe->trial.builder->draft->new_sizes)
        map_put(&recipe->roles, *size, *size);
    NODE_FOR_EACH (statement, recipe->body->operands[BODY_STATEMENTS]) {
        Node *const *operands = (*statement)->operands;
        if ((*statement)->kind == NODE_INVOKE)
            NODE_FOR_EACH (output, operands[INVOKE_OUTPUTS])
                map_put(&recipe->roles, *output, *output);
        else if ((*statement)->kind != NODE_ASSERT)
            map_put(&recipe->roles, operands[BIND_VARIABLE], operands[BIND_VARIABLE]);
    }
}

static Node *instance_before(void *state, Node *node) {
    const Instance *instance = state;
    if (node->kind == NODE_PRIM_FUNC || (!node->variables && node_kind_is_shared(node->kind)))
        return node;
    if (node->kind != NODE_VARIABLE)
        return NULL;
    void *role = map_get(&instance->recipe->roles, node);
    if (!role)
        return node;
    return role == node ? NULL : instance->values.items[(Node **)role - instance->recipe->trial.stand_ins.items];
}

static Node *instance_after(void *state, Node *node) {
    const Instance *instance = state;
    if (node_kind_is_shared(node->kind))
        return node;
    Node *copy = node_create(instance->context, node->kind, node->dtype, node->value, node->operands, node->count);
    copy->name = node->kind == NODE_VARIABLE && dtype_is_void(node->dtype) ? instance->name : node->name;
    return copy;
}

static const Draft *buildable_draft(Context *context, const Node *value) {
    const Operator *row = operator_of(context, value);
    if (!row || !row->build || row->flags & (OPERATOR_UNSUPPORTED | OPERATOR_HOST))
        return NULL;
    const OperatorTrial *trial = &find_recipe(context, row, value->operands + APPLY_ARGUMENTS, NULL)->trial;
    return trial->unknown || trial->builder->draft->obstacle ? NULL : trial->builder->draft;
}

bool operator_can_lower(Context *context, const Node *value) {
    return buildable_draft(context, value);
}

NodeList operator_checks(Context *context, const Node *value) {
    const Draft *draft = buildable_draft(context, value);
    NodeList checks = {0};
    for (size_t i = 0; draft && i < draft->steps.count; i++)
        LIST_FOR_EACH (statement, &draft->steps.items[i]->statements)
            if ((*statement)->kind == NODE_ASSERT)
                LIST_PUSH(context->arena, &checks, (*statement)->operands[ASSERT_CONDITION]);
    return checks;
}

Node *operator_lower(Context *context, Node *call, const char *name, NodeList *statements) {
    const Operator *row = operator_of(context, call);
    if (!row->build || row->flags & OPERATOR_UNSUPPORTED)
        CONTEXT_FAIL(context, "R.%s is not supported: Tenon compiles inference on one device, without Python",
                     row->name);
    Instance instance = {.context = context, .name = name};
    OperatorRecipe *recipe = find_recipe(context, row, call->operands + APPLY_ARGUMENTS, &instance.values);
    if (recipe->trial.unknown)
        CONTEXT_FAIL(context,
                     "R.%s cannot be built for an operand of type %s; give its rank and dtype with R.match_cast",
                     row->name, node_text(context, recipe->trial.unknown));
    if (recipe->trial.builder->draft->obstacle)
        builder_fail(recipe->trial.builder, "%s", recipe->trial.builder->draft->obstacle);
    if (!recipe->body) {
        recipe->body = builder_finish(recipe->trial.builder, recipe->trial.result);
        note_roles(context, recipe);
    }
    instance.recipe = recipe;
    Node *body = node_rewrite(context, recipe->body, &(Rewriter){instance_before, instance_after, .state = &instance});
    NODE_FOR_EACH (statement, body->operands[BODY_STATEMENTS])
        LIST_PUSH(context->arena, statements, *statement);
    return body->operands[BODY_RESULT];
}
