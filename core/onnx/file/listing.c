/* An ONNX file has no lines, so its places are those of a listing, with a line for each node, input and output:
 *
 *     node '/stem/Conv' (Conv)
 *     node for 'y' (Relu)
 *     input 'pixels'
 *
 * The nodes of the main graph come first, so that a line's number is the node's. */
#include "core/onnx/file/decoder.h"

typedef struct {
    Text text;
    LIST(Location *) places; /* Each holds an offset into the text, until that has its start. */
} Listing;

static void add_line(Listing *listing, Location *place, const char *line) {
    *place = (Location)listing->text.size;
    LIST_PUSH(listing->text.arena, &listing->places, place);
    text_append(&listing->text, text_printable(listing->text.arena, line));
    text_put(&listing->text, '\n');
}

static const char *describe(Arena *arena, const OnnxNode *node) {
    if (*node->name || !node->outputs.count)
        return text_format(arena, "node '%s' (%s)", node->name, node->type);
    return text_format(arena, "node for '%s' (%s)", node->outputs.items[0], node->type);
}

static void add_graph(Listing *listing, OnnxGraph *graph) {
    Arena *arena = listing->text.arena;
    LIST_FOR_EACH (node, &graph->nodes)
        add_line(listing, &(*node)->location, describe(arena, *node));
    LIST_FOR_EACH (input, &graph->inputs)
        add_line(listing, &input->location, text_format(arena, "input '%s'", input->name));
    LIST_FOR_EACH (output, &graph->outputs)
        add_line(listing, &output->location, text_format(arena, "output '%s'", output->name));
    LIST_FOR_EACH (node, &graph->nodes)
        LIST_FOR_EACH (attribute, &(*node)->attributes)
            if (attribute->graph)
                add_graph(listing, attribute->graph);
}

void model_locate(Diagnostics *diagnostics, OnnxModel *model) {
    const char *path = model->files.items[0]->path;
    Listing listing = {.text.arena = diagnostics->arena};
    add_graph(&listing, &model->graph);
    LIST_FOR_EACH (function, &model->functions)
        add_graph(&listing, &(*function)->graph);
    model->location = diagnostics_add_listing(diagnostics, path, (Bytes){"", 0});
    Location start = diagnostics_add_listing(diagnostics, path, text_bytes(&listing.text));
    LIST_FOR_EACH (place, &listing.places)
        **place += start;
}
