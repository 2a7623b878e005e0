/* What is done to a script's own PrimFuncs while the whole module is at hand. */
#include "targets/cuda/bound/threads.h"
#include "targets/cuda/cuda.h"
#include "targets/cuda/device.h"
#include "targets/lower/lower.h"

static WalkStep check_construct(void *state, Node *node) {
    Context *context = state;
    if (is_statement(node))
        context->location = node->location;
    if (tag_of(node) == TAG_UNKNOWN)
        CONTEXT_FAIL(context, "CUDA has no thread '%s'; use blockIdx, threadIdx or vthread",
                     node->operands[FOR_THREAD]->value.text);
    if (node->kind == NODE_OPAQUE && !text_starts_with(node->value.text, "cuda."))
        CONTEXT_FAIL(context, "T.%s cannot be compiled here for a GPU", node->value.text);
    return node->kind == NODE_DICTIONARY ? WALK_PRUNE : WALK_CONTINUE;
}

static WalkStep check_on_host(void *state, Node *node) {
    Context *context = state;
    if (is_statement(node))
        context->location = node->location;
    if (node_is_intrinsic(node, INTRINSIC_ADDRESS_OF)) {
        node_walk(context, argument_of(node, 0)->operands[LOAD_INDICES], check_on_host, context);
        return WALK_PRUNE;
    }
    if (node->kind == NODE_LOAD)
        CONTEXT_FAIL(context, "on a GPU, the size or place of a buffer and the number of threads cannot depend on a "
                              "buffer's elements; pass the value as a parameter");
    return node->kind == NODE_VARIABLE ? WALK_PRUNE : WALK_CONTINUE;
}

/* Some faults show only once the launches have been cut out. So this runs those steps now, while locations are still
 * the script's, and drops their result. */
void cuda_check(Context *context, Node *function) {
    function = cuda_legalize(context, function);
    node_walk(context, function, check_construct, context);
    const Node *result = function->operands[FUNCTION_RESULT];
    Launches launches = split_launches(context, lower_buffers(context, lower_blocks(context, function)));
    node_walk(context, launches.host->operands[FUNCTION_BODY], check_on_host, context);
    bool returns_value = result && !dtype_is_void(result->dtype),
         is_public = !(function->value.integer & FUNCTION_PRIVATE);
    if (launches.kernels.count && returns_value && is_public)
        diagnostics_fail(context->diagnostics, function->location,
                         "a public PrimFunc that runs on a GPU cannot return a value; store it in a buffer");
}

typedef struct {
    Context *context;
    const Node *definitions;
} Attaching;

static void add_callees(const Attaching *attaching, Node *function, Code *callees) {
    NodeList globals = node_collect(attaching->context, function, NODE_GLOBAL);
    NODE_FOR_EACH (definition, attaching->definitions)
        if (node_list_has(&globals, (*definition)->operands[DEFINITION_GLOBAL]) &&
            !node_list_has(&callees->statements, *definition)) {
            code_add(callees, *definition);
            add_callees(attaching, (*definition)->operands[DEFINITION_FUNCTION], callees);
        }
}

static Node *attach(void *state, Node *function) {
    const Attaching *attaching = state;
    Context *context = attaching->context;
    if (function->kind != NODE_PRIM_FUNC)
        return NULL;
    if (!(function->summary & HAS_CALL))
        return function;
    Code callees = {.context = context};
    add_callees(attaching, function, &callees);
    return with_attribute(context, function, ATTRIBUTE_CALLEES, callees.statements.count ? code_list(&callees) : NULL);
}

Node *cuda_attach_callees(Context *context, Node *module) {
    Attaching attaching = {context, module->operands[MODULE_DEFINITIONS]};
    return node_rewrite(context, module, &(Rewriter){.before = attach, .state = &attaching});
}
