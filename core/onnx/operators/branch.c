/* If. Exporters write one for each `if` in a model's source, so most are decided by sizes, and a branch often makes no
 * sense for the shapes at hand. Only where both branches can be built, and their results agree, is there a choice left
 * for the call. Otherwise one is built in the If's place, and the call checks that it is the right one. */
#include "core/onnx/families.h"
#include "core/onnx/operators/flow/flow.h"
#include "core/onnx/operators/flow/form.h"

#include <string.h>

typedef struct {
    OnnxCall *call;
    const char *name;
    OnnxValue *results;
    Form *forms;
    struct RelaxBlock *block;
    const char *fault; /* Why it cannot be built, or NULL. */
} Branch;

static OnnxValue *translate_branch(OnnxCall *call, const char *name) {
    const OnnxGraph *graph = onnx_graph(call, name);
    if (graph->outputs.count < call->output_count)
        ONNX_FAIL(call, "it has %zu outputs, but '%s' has %zu", call->output_count, name, graph->outputs.count);
    return onnx_subgraph(call, graph, NULL, 0);
}

static void take_branch(OnnxCall *call, const Branch *branch) {
    memcpy(call->outputs, translate_branch(call, branch->name), call->output_count * sizeof(OnnxValue));
}

/* Trying a branch */

static void build_branch(void *state) {
    Branch *branch = state;
    OnnxCall *call = branch->call;
    branch->results = translate_branch(call, branch->name);
    branch->forms = ARENA_NEW(call->context->arena, Form, call->output_count);
    for (size_t i = 0; i < call->output_count; i++)
        if (onnx_wants(call, i))
            branch->forms[i] = form_of(call, branch->results[i]);
}

static void build_or_keep_fault(void *state) {
    static const char MARK[] = ": error: ";
    Branch *branch = state;
    Diagnostics *diagnostics = branch->call->context->diagnostics;
    size_t start = diagnostics->messages.size;
    if (diagnostics_protect(diagnostics, build_branch, branch))
        return;
    const char *fault = strstr(text_string(&diagnostics->messages) + start, MARK) + strlen(MARK);
    branch->fault = arena_copy(diagnostics->arena, fault, strcspn(fault, "\n"));
}

static void try_branch(OnnxCall *call, Branch *branch) {
    branch->block = relax_body_open(call->builder);
    diagnostics_try(call->context->diagnostics, build_or_keep_fault, branch);
    /* An error may have left it in a branch further in. */
    relax_body_resume(call->builder, branch->block);
    relax_body_pause(call->builder);
    call->context->location = call->node->location;
    call->context->sized_operator = NULL;
}

/* Joining them */

/* Widens the first branch's forms. Gives what stands in the way, or NULL. */
static const char *join_forms(OnnxCall *call, Branch *then, const Branch *otherwise) {
    Context *context = call->context;
    for (size_t i = 0; i < call->output_count; i++)
        if (onnx_wants(call, i) && !form_join(call, &then->forms[i], otherwise->forms[i]))
            return text_format(context->arena, "'%s' is %s in one branch and %s in the other",
                               call->node->outputs.items[i], form_text(context, then->forms[i]),
                               form_text(context, otherwise->forms[i]));
    return NULL;
}

static Node *close_branch(OnnxCall *call, const Branch *branch, const Form *forms) {
    NodeList parts = {0};
    relax_body_resume(call->builder, branch->block);
    for (size_t i = 0; i < call->output_count; i++)
        if (onnx_wants(call, i))
            form_give(call, forms[i], branch->results[i], &parts);
    return relax_body_close(call->builder, make_node(call->context, NODE_TUPLE, LIST_ITEMS(&parts)));
}

static void choose_in_call(OnnxCall *call, Node *condition, const Branch *then, const Branch *otherwise) {
    Node *first = close_branch(call, then, then->forms), *second = close_branch(call, otherwise, then->forms);
    PartSource results = {.tuple = relax_bind_conditional(call->builder, "chosen", condition, first, second)};
    for (size_t i = 0; i < call->output_count; i++)
        if (onnx_wants(call, i))
            call->outputs[i] = form_take(call, then->forms[i], &results);
}

static void insist_on(OnnxCall *call, const Branch *branch, Node *condition, const char *reason) {
    relax_require(call->builder, condition,
                  text_format(call->context->arena, "only '%s' could be built, and this call needs the other: %s",
                              branch->name, reason));
    take_branch(call, branch);
}

static void decide(OnnxCall *call, Node *condition, bool is_of_sizes, Branch *then, Branch *otherwise) {
    try_branch(call, then);
    try_branch(call, otherwise);
    const char *obstacle = otherwise->fault ? otherwise->fault
                           : then->fault    ? then->fault
                                            : join_forms(call, then, otherwise);
    bool are_built = !then->fault && !otherwise->fault;
    if (!obstacle)
        choose_in_call(call, condition, then, otherwise);
    else if (are_built && !is_of_sizes)
        ONNX_FAIL(call, "%s, and its condition depends on data", obstacle);
    /* Ranks differ where a size is squeezed if it is 1, and the model's author then counts on it being 1. */
    else if (are_built ? condition->kind == NODE_NOT_EQUAL : !otherwise->fault)
        insist_on(call, otherwise, NOT(condition), obstacle);
    else
        insist_on(call, then, condition, obstacle);
}

static Node *translate_if(OnnxCall *call) {
    Node *tensor = onnx_input(call, "cond"), *known = relax_known_elements(call->builder, tensor);
    Node *condition = onnx_truth(call, "cond", tensor);
    Branch then = {call, .name = "then_branch"}, otherwise = {call, .name = "else_branch"};
    if (prove(call->context, condition))
        take_branch(call, &then);
    else if (prove(call->context, NOT(condition)))
        take_branch(call, &otherwise);
    else
        decide(call, condition, known && item_of(known, 0), &then, &otherwise);
    return NULL;
}

const OnnxOperator ONNX_BRANCH_OPERATORS[] = {
    {"If", 1, "cond; then_branch, else_branch", translate_if, NULL},
    {0},
};
