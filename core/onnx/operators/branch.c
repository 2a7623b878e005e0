/* If. Exporters write one for each `if` in a model's source, so most are decided by sizes, and a branch often makes no
 * sense for the shapes at hand. The first of these that works is built:
 *
 * 1. The branch that is sure to be taken, alone.
 * 2. A choice in the call, if both branches can be built and their results agree in rank and dtype.
 * 3. A choice in which each branch takes the rest of the graph with it, so that only the graph's results need agree.
 * 4. One branch alone, after a check that it is the right one. */
#include "core/ir/walk.h"
#include "core/onnx/families.h"
#include "core/onnx/operators/flow/flow.h"
#include "core/onnx/operators/flow/form.h"
#include "core/onnx/reader.h"

#include <string.h>

/* A fork translates the rest of the graph in both branches. That copies a part of the model, so few are tried. */
enum { MOST_FORKS = 7 };

typedef struct {
    OnnxCall *call;
    const char *name;
    Node *condition;
    bool takes_rest;

    /* Of the latest trial. */
    OnnxValue *results;
    Form *forms;
    struct RelaxBlock *block;
    const char *fault; /* Why it cannot be built, or NULL. */
} OnnxBranch;

static const OnnxGraph *graph_of(const OnnxBranch *branch) {
    OnnxCall *call = branch->call;
    const OnnxGraph *graph = onnx_graph(call, branch->name);
    if (graph->outputs.count < call->output_count)
        ONNX_FAIL(call, "it has %zu outputs, but '%s' has %zu", call->output_count, branch->name, graph->outputs.count);
    return graph;
}

static size_t result_count(const OnnxBranch *branch) {
    return branch->takes_rest ? onnx_outermost_graph(branch->call)->outputs.count : branch->call->output_count;
}

/* The name of one of a branch's results, which is empty if the model does not use it. */
static const char *result_name(const OnnxBranch *branch, size_t position) {
    const OnnxCall *call = branch->call;
    return branch->takes_rest ? onnx_outermost_graph(call)->outputs.items[position].name
                              : call->node->outputs.items[position];
}

/* Trying a branch */

static void build_branch(void *state) {
    OnnxBranch *branch = state;
    OnnxCall *call = branch->call;
    relax_assume(call->builder, branch->condition);
    call->outputs = onnx_subgraph(call, graph_of(branch), NULL, 0);
    branch->results = branch->takes_rest ? onnx_translate_rest(call) : call->outputs;
    branch->forms = ARENA_NEW(call->context->arena, Form, result_count(branch));
    for (size_t i = 0; i < result_count(branch); i++) {
        if (*result_name(branch, i) && !onnx_is_given(branch->results[i]))
            ONNX_FAIL(call, "'%s' gives no value for '%s'", branch->name, result_name(branch, i));
        if (*result_name(branch, i))
            branch->forms[i] = form_of(call, branch->results[i]);
    }
}

static void build_or_keep_fault(void *state) {
    static const char MARK[] = ": error: ";
    OnnxBranch *branch = state;
    Diagnostics *diagnostics = branch->call->context->diagnostics;
    size_t start = diagnostics->messages.size;
    if (diagnostics_protect(diagnostics, build_branch, branch))
        return;
    const char *fault = strstr(text_string(&diagnostics->messages) + start, MARK) + strlen(MARK);
    branch->fault = arena_copy(diagnostics->arena, fault, strcspn(fault, "\n"));
}

static bool try_branch(OnnxBranch *branch) {
    OnnxCall *call = branch->call;
    branch->block = relax_body_open(call->builder);
    diagnostics_try(call->context->diagnostics, build_or_keep_fault, branch);
    /* An error may have jumped out of a nested body, so the builder and the location are put back. */
    relax_body_resume(call->builder, branch->block);
    relax_body_pause(call->builder);
    call->context->location = call->node->location;
    call->context->sized_operator = NULL;
    call->scope->reader->notes = 0;
    return !branch->fault;
}

/* A choice in the call */

/* Widens the first branch's forms. Gives what stands in the way, or NULL. */
static const char *join_forms(OnnxBranch *then, const OnnxBranch *otherwise) {
    Context *context = then->call->context;
    for (size_t i = 0; i < result_count(then); i++)
        if (*result_name(then, i) && !form_join(then->call, &then->forms[i], otherwise->forms[i]))
            return text_format(context->arena, "'%s' is %s in one branch and %s in the other", result_name(then, i),
                               form_text(context, then->forms[i]), form_text(context, otherwise->forms[i]));
    return NULL;
}

static Node *close_branch(const OnnxBranch *branch, const Form *forms) {
    OnnxCall *call = branch->call;
    NodeList parts = {0};
    relax_body_resume(call->builder, branch->block);
    for (size_t i = 0; i < result_count(branch); i++)
        if (*result_name(branch, i))
            form_give(call, forms[i], branch->results[i], &parts);
    return relax_body_close(call->builder, make_node(call->context, NODE_TUPLE, LIST_ITEMS(&parts)));
}

static void bind_choice(const OnnxBranch *then, const OnnxBranch *otherwise) {
    OnnxCall *call = then->call;
    Node *first = close_branch(then, then->forms), *second = close_branch(otherwise, then->forms);
    PartSource parts = {.tuple = relax_bind_conditional(call->builder, "chosen", then->condition, first, second)};
    OnnxValue *results = ARENA_NEW(call->context->arena, OnnxValue, result_count(then));
    for (size_t i = 0; i < result_count(then); i++)
        if (*result_name(then, i))
            results[i] = form_take(call, then->forms[i], &parts);
    if (then->takes_rest)
        onnx_skip_rest(call, results);
    else
        call->outputs = results;
}

/* Builds it and gives NULL, or says what stands in the way. The second branch is the more likely to fail. */
static const char *choose_in_call(OnnxBranch *then, OnnxBranch *otherwise) {
    if (!try_branch(otherwise))
        return otherwise->fault;
    const char *obstacle = try_branch(then) ? join_forms(then, otherwise) : then->fault;
    if (!obstacle)
        bind_choice(then, otherwise);
    return obstacle;
}

/* One branch alone */

static bool is_of_sizes(Node *condition) {
    NodeList variables = node_collect(condition->context, condition, NODE_VARIABLE);
    LIST_FOR_EACH (variable, &variables)
        if (bounds_of(condition->context, *variable).low < 0)
            return false;
    return true;
}

/* Builds one branch, and makes the call fail if it needs the other. */
static void require_one_branch(const OnnxBranch *then, const OnnxBranch *otherwise, const char *obstacle) {
    OnnxCall *call = then->call;
    const OnnxBranch *kept = then->fault ? otherwise : then;
    if (!then->fault && !otherwise->fault) {
        if (!is_of_sizes(then->condition))
            ONNX_FAIL(call, "%s, and its condition depends on data", obstacle);
        /* Ranks differ where a size is squeezed if it is 1, and the model's author then counts on it being 1. */
        kept = then->condition->kind == NODE_NOT_EQUAL ? otherwise : then;
    }
    relax_require(call->builder, kept->condition,
                  text_format(call->context->arena, "only '%s' could be built, and this call needs the other: %s",
                              kept->name, text_printable(call->context->arena, obstacle)));
    onnx_inline(call, graph_of(kept));
}

static void decide(OnnxBranch *then, OnnxBranch *otherwise) {
    const char *obstacle = choose_in_call(then, otherwise);
    if (obstacle && !then->fault && !otherwise->fault && then->call->scope->reader->forks++ < MOST_FORKS) {
        then->takes_rest = otherwise->takes_rest = true;
        obstacle = choose_in_call(then, otherwise);
    }
    if (obstacle)
        require_one_branch(then, otherwise, obstacle);
}

static Node *translate_if(OnnxCall *call) {
    OnnxBranch then = {call, "then_branch", .condition = onnx_truth(call, "cond", onnx_input(call, "cond"))};
    OnnxBranch otherwise = {call, "else_branch", .condition = NOT(then.condition)};
    if (relax_holds(call->builder, then.condition))
        onnx_inline(call, graph_of(&then));
    else if (relax_holds(call->builder, otherwise.condition))
        onnx_inline(call, graph_of(&otherwise));
    else
        decide(&then, &otherwise);
    return NULL;
}

const OnnxOperator ONNX_BRANCH_OPERATORS[] = {
    {"If", 1, "cond; then_branch, else_branch", translate_if, NULL},
    {0},
};
