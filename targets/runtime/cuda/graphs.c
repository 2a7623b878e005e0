/* Starting a run of launches. The second time that the same kernels come in the same order they become a graph, and
 * after that only the nodes whose words have changed are touched. */
#include "targets/runtime/cuda/cuda.h"

enum { TENON_MOST_GRAPHS = 32 };

struct TenonGraph {
    TenonGraph *next;
    void *stream, *graph, *instance;
    void **nodes;
    size_t size;
    TenonWord words[]; /* Of the run that it last stood for. */
};

typedef enum { TENON_START_NODE, TENON_ADD_NODE, TENON_UPDATE_NODE } TenonNodeAction;

static int tenon_use_launch(TenonGraph *graph, TenonNodeAction action, size_t number, TenonWord *launch, void *stream) {
    size_t count = (size_t)launch[TENON_LAUNCH_PARAMETER_COUNT].integer;
    int64_t blocks = launch[TENON_LAUNCH_BLOCKS].integer;
    void *parameters[count];
    for (size_t i = 0; i < count; i++)
        parameters[i] = &launch[TENON_LAUNCH_PARAMETERS + i];
    TenonKernelNode node = {launch[TENON_LAUNCH_KERNEL].pointer,
                            {(unsigned)(blocks < TENON_GRID_WIDTH ? blocks : TENON_GRID_WIDTH),
                             (unsigned)((blocks - 1) / TENON_GRID_WIDTH + 1), 1},
                            {(unsigned)launch[TENON_LAUNCH_THREADS].integer, 1, 1},
                            (unsigned)launch[TENON_LAUNCH_SHARED_BYTES].integer,
                            .parameters = parameters};
    if (action == TENON_ADD_NODE)
        return tenon_driver.add_node(&graph->nodes[number], graph->graph, number ? &graph->nodes[number - 1] : NULL,
                                     number > 0, &node);
    if (action == TENON_UPDATE_NODE)
        return tenon_driver.update_node(graph->instance, graph->nodes[number], &node);
    return tenon_driver.launch(node.function, node.grid[0], node.grid[1], 1, node.block[0], 1, 1, node.shared_bytes,
                               stream, parameters, NULL);
}

static int tenon_use_run(TenonGraph *graph, TenonNodeAction action, const TenonRun *run, void *stream) {
    int result = 0;
    for (size_t at = 0, number = 0, size; !result && at < run->size; at += size, number++) {
        size = tenon_launch_size(run->words + at);
        if (action != TENON_UPDATE_NODE || memcmp(graph->words + at, run->words + at, size * sizeof(TenonWord)) != 0)
            result = tenon_use_launch(graph, action, number, run->words + at, stream);
    }
    return result;
}

static bool tenon_stands_for(const TenonGraph *graph, const TenonRun *run, const void *stream) {
    if (graph->size != run->size || graph->stream != stream)
        return false;
    for (size_t at = 0; at < run->size; at += tenon_launch_size(run->words + at))
        if (graph->words[at + TENON_LAUNCH_KERNEL].pointer != run->words[at + TENON_LAUNCH_KERNEL].pointer)
            return false;
    return true;
}

static void tenon_drop_graphs(TenonGraph **graphs, bool exists) {
    for (TenonGraph *graph; (graph = *graphs); free(graph)) {
        *graphs = graph->next;
        if (exists && graph->instance)
            tenon_driver.destroy_instance(graph->instance);
        if (exists && graph->graph)
            tenon_driver.destroy_graph(graph->graph);
        free(graph->nodes);
    }
}

/* Takes the run's graph off the list, or makes room there for one. */
static TenonGraph *tenon_take_graph(TenonGpu *gpu, const TenonRun *run, const void *stream) {
    TenonGraph **link = &gpu->graphs;
    for (int count = 1; *link && !tenon_stands_for(*link, run, stream) && count < TENON_MOST_GRAPHS; count++)
        link = &(*link)->next;
    TenonGraph *graph = *link && tenon_stands_for(*link, run, stream) ? *link : NULL;
    if (graph) {
        *link = graph->next;
        graph->next = NULL;
    } else {
        tenon_drop_graphs(link, true);
    }
    return graph;
}

static int tenon_bring_up_to_date(TenonGraph *graph, const TenonRun *run) {
    if (graph->instance)
        return tenon_use_run(graph, TENON_UPDATE_NODE, run, NULL);
    graph->nodes = malloc(run->count * sizeof *graph->nodes);
    int result = graph->nodes ? tenon_driver.create_graph(&graph->graph, 0) : TENON_DRIVER_OUT_OF_MEMORY;
    result = result ? result : tenon_use_run(graph, TENON_ADD_NODE, run, NULL);
    return result ? result : tenon_driver.instantiate(&graph->instance, graph->graph, 0);
}

static int tenon_start_run(TenonGpu *gpu, const TenonRun *run, void *stream) {
    TenonGraph *graph = tenon_take_graph(gpu, run, stream);
    if (graph && tenon_bring_up_to_date(graph, run))
        tenon_drop_graphs(&graph, true);
    int result =
        graph ? tenon_driver.replay(graph->instance, stream) : tenon_use_run(NULL, TENON_START_NODE, run, stream);
    if (graph || (graph = calloc(1, sizeof *graph + run->size * sizeof(TenonWord)))) {
        memcpy(graph->words, run->words, run->size * sizeof(TenonWord));
        graph->size = run->size;
        graph->stream = stream;
        graph->next = gpu->graphs;
        gpu->graphs = graph;
    }
    return result;
}

static int32_t tenon_submit(TenonSession *session) {
    TenonQueue *queue = session->state;
    int result = 0;
    if (queue->run.count == 1 || queue->capture) {
        result = tenon_use_run(NULL, TENON_START_NODE, &queue->run, session->stream);
    } else if (queue->run.count) {
        pthread_mutex_lock(&queue->gpu->lock);
        result = tenon_start_run(queue->gpu, &queue->run, session->stream);
        pthread_mutex_unlock(&queue->gpu->lock);
    }
    queue->run.size = queue->run.count = 0;
    return tenon_check_driver(session, result, "launch a kernel");
}
