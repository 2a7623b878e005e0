/* What the targets that take ONNX files share. */
#ifndef TENON_TESTS_FUZZ_ONNX_H
#define TENON_TESTS_FUZZ_ONNX_H

#include "core/ir/make.h"
#include "core/onnx/read.h"

/* The model's folder cannot exist, so no external data is opened. */
static inline Node *read_onnx_module(Context *context, Bytes contents) {
    MappedFile *file = ARENA_NEW(context->arena, MappedFile, 1);
    *file = (MappedFile){"/dev/null/input.onnx", .contents = contents};
    OnnxRequest request = {"main", .shapes = &(StatedShapes){0}};
    Node *function = onnx_read(context, onnx_decode(context->diagnostics, file), &request).function;
    Node *definition = MAKE(context, NODE_DEFINITION, make_named(context, NODE_GLOBAL, "main"), function);
    return MAKE(context, NODE_MODULE, make_list(context, &definition, 1), NULL, NULL);
}

#endif
