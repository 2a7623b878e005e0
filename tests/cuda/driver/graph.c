/* The driver API for graphs of kernels. A launch runs the newest node that is ready first, so that a missing
 * dependency shows. */
#include "tests/cuda/driver/driver.h"

#include <stdlib.h>

struct CUgraphNode_st {
    CUgraph graph;
    size_t number;
    Launch launch;
    LIST(size_t) dependencies;
};

struct CUgraph_st {
    Arena *arena;
    LIST(CUgraphNode) nodes;
};

struct CUgraphExec_st {
    Arena *arena;
    CUgraph source;
    LIST(Launch) launches; /* One for each node. */
    LIST(size_t) order;
};

static Launch copy_launch(Arena *arena, Launch launch) {
    launch.parameters = arena_copy(arena, launch.parameters, launch.function->frame_bytes);
    return launch;
}

CUresult cuGraphCreate(CUgraph *graph, unsigned flags) {
    ENTER;
    if (flags)
        return CUDA_ERROR_INVALID_VALUE;
    Arena *arena = arena_create();
    *graph = ARENA_NEW(arena, struct CUgraph_st, 1);
    (*graph)->arena = arena;
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
    ENTER;
    arena_destroy(graph->arena);
    return CUDA_SUCCESS;
}

CUresult cuGraphAddKernelNode(CUgraphNode *result, CUgraph graph, const CUgraphNode *dependencies, size_t count,
                              const CUDA_KERNEL_NODE_PARAMS *request) {
    ENTER;
    CUgraphNode node = ARENA_NEW(graph->arena, struct CUgraphNode_st, 1);
    for (size_t i = 0; i < count; i++) {
        if (!dependencies[i] || dependencies[i]->graph != graph)
            return CUDA_ERROR_INVALID_VALUE;
        LIST_PUSH(graph->arena, &node->dependencies, dependencies[i]->number);
    }
    Launch launch;
    CUresult status = launch_prepare(&launch, request);
    if (status)
        return status;
    node->graph = graph;
    node->number = graph->nodes.count;
    node->launch = copy_launch(graph->arena, launch);
    free(launch.parameters);
    LIST_PUSH(graph->arena, &graph->nodes, node);
    *result = node;
    return CUDA_SUCCESS;
}

static void order_node(CUgraphExec executable, size_t number, bool *is_ordered) {
    if (is_ordered[number])
        return;
    is_ordered[number] = true;
    LIST_FOR_EACH (dependency, &executable->source->nodes.items[number]->dependencies)
        order_node(executable, *dependency, is_ordered);
    LIST_PUSH(executable->arena, &executable->order, number);
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *result, CUgraph graph, unsigned long long flags) {
    ENTER;
    if (flags)
        return CUDA_ERROR_NOT_SUPPORTED;
    Arena *arena = arena_create();
    CUgraphExec executable = *result = ARENA_NEW(arena, struct CUgraphExec_st, 1);
    *executable = (struct CUgraphExec_st){.arena = arena, .source = graph};
    LIST_FOR_EACH (node, &graph->nodes)
        LIST_PUSH(arena, &executable->launches, copy_launch(arena, (*node)->launch));
    bool *is_ordered = ARENA_NEW(arena, bool, graph->nodes.count);
    for (size_t i = graph->nodes.count; i--;)
        order_node(executable, i, is_ordered);
    return CUDA_SUCCESS;
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS *request) {
    ENTER;
    if (node->graph != executable->source || node->number >= executable->launches.count)
        return CUDA_ERROR_INVALID_VALUE;
    Launch launch;
    CUresult status = launch_prepare(&launch, request);
    if (!status)
        executable->launches.items[node->number] = copy_launch(executable->arena, launch);
    free(launch.parameters);
    return status;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
    ENTER;
    (void)stream;
    CUresult status = CUDA_SUCCESS;
    for (size_t i = 0; i < executable->order.count && !status; i++)
        status = launch_queue(&executable->launches.items[executable->order.items[i]]);
    return status;
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
    ENTER;
    arena_destroy(executable->arena);
    return CUDA_SUCCESS;
}
