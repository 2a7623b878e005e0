/* The driver API for graphs. A launch runs the newest node that is ready first, so that a missing
 * dependency shows. */
#include "tests/cuda/driver/driver.h"

#include <stdlib.h>

struct CUuserObject_st {
    CUhostFn destroy;
    void *argument;
    unsigned references;
};

typedef LIST(CUuserObject) Objects;

struct CUgraphNode_st {
    CUgraph graph;
    size_t number;
    Work work;
    LIST(size_t) dependencies;
};

struct CUgraph_st {
    Arena *arena;
    LIST(CUgraphNode) nodes;
    Objects objects;
};

struct CUgraphExec_st {
    Arena *arena;
    CUgraph source;
    LIST(Work) works; /* One for each node. */
    Objects objects;
    LIST(size_t) order;
};

/* A copy from the host keeps only the address, and reads that at each launch of the graph. */
static Work copy_work(Arena *arena, Work work) {
    if (work.launch.function)
        work.launch.parameters = arena_copy(arena, work.launch.parameters, work.launch.function->frame_bytes);
    return work;
}

static CUgraphNode add_node(CUgraph graph, Work work) {
    CUgraphNode node = ARENA_NEW(graph->arena, struct CUgraphNode_st, 1);
    *node = (struct CUgraphNode_st){graph, graph->nodes.count, .work = copy_work(graph->arena, work)};
    LIST_PUSH(graph->arena, &graph->nodes, node);
    return node;
}

void graph_append(CUgraph graph, Work work) {
    CUgraphNode node = add_node(graph, work);
    if (node->number)
        LIST_PUSH(graph->arena, &node->dependencies, node->number - 1);
}

CUresult cuUserObjectCreate(CUuserObject *object, void *argument, CUhostFn destroy, unsigned references,
                            unsigned flags) {
    if (flags != CU_USER_OBJECT_NO_DESTRUCTOR_SYNC || !references)
        return CUDA_ERROR_INVALID_VALUE;
    if (!(*object = malloc(sizeof **object)))
        return CUDA_ERROR_OUT_OF_MEMORY;
    **object = (struct CUuserObject_st){destroy, argument, references};
    return CUDA_SUCCESS;
}

CUresult cuUserObjectRelease(CUuserObject object, unsigned count) {
    if (!(object->references -= count)) {
        object->destroy(object->argument);
        free(object);
    }
    return CUDA_SUCCESS;
}

CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned count, unsigned flags) {
    ENTER;
    if (count != 1 || flags != CU_GRAPH_USER_OBJECT_MOVE)
        return CUDA_ERROR_NOT_SUPPORTED;
    LIST_PUSH(graph->arena, &graph->objects, object);
    return CUDA_SUCCESS;
}

static void release_objects(const Objects *objects) {
    LIST_FOR_EACH (object, objects)
        cuUserObjectRelease(*object, 1);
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
    release_objects(&graph->objects);
    arena_destroy(graph->arena);
    return CUDA_SUCCESS;
}

CUresult cuGraphAddKernelNode(CUgraphNode *result, CUgraph graph, const CUgraphNode *dependencies, size_t count,
                              const CUDA_KERNEL_NODE_PARAMS *request) {
    ENTER;
    for (size_t i = 0; i < count; i++)
        if (!dependencies[i] || dependencies[i]->graph != graph)
            return CUDA_ERROR_INVALID_VALUE;
    Launch launch;
    CUresult status = launch_prepare(&launch, request);
    if (status)
        return status;
    CUgraphNode node = add_node(graph, (Work){.launch = launch});
    free(launch.parameters);
    for (size_t i = 0; i < count; i++)
        LIST_PUSH(graph->arena, &node->dependencies, dependencies[i]->number);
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
        LIST_PUSH(arena, &executable->works, copy_work(arena, (*node)->work));
    LIST_FOR_EACH (object, &graph->objects) {
        (*object)->references++;
        LIST_PUSH(arena, &executable->objects, *object);
    }
    bool *is_ordered = ARENA_NEW(arena, bool, graph->nodes.count);
    for (size_t i = graph->nodes.count; i--;)
        order_node(executable, i, is_ordered);
    return CUDA_SUCCESS;
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS *request) {
    ENTER;
    if (node->graph != executable->source || node->number >= executable->works.count)
        return CUDA_ERROR_INVALID_VALUE;
    Launch launch;
    CUresult status = launch_prepare(&launch, request);
    if (!status)
        executable->works.items[node->number] = copy_work(executable->arena, (Work){.launch = launch});
    free(launch.parameters);
    return status;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
    ENTER;
    CUresult status = CUDA_SUCCESS;
    for (size_t i = 0; i < executable->order.count && !status; i++)
        status = work_submit(stream, executable->works.items[executable->order.items[i]]);
    return status;
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
    ENTER;
    release_objects(&executable->objects);
    arena_destroy(executable->arena);
    return CUDA_SUCCESS;
}
