/* What the files that decode a model share. Field numbers are those of onnx.proto. */
#ifndef TENON_CORE_ONNX_FILE_DECODER_H
#define TENON_CORE_ONNX_FILE_DECODER_H

#include "core/onnx/file/model.h"
#include "core/onnx/file/wire.h"

typedef struct {
    OnnxTensor *dense; /* It has no bytes until the whole file is known to be within the limits. */
    const OnnxTensor *values, *indices;
} SparseTensor;

typedef struct {
    WireFile *file;
    Diagnostics *diagnostics;
    Arena *arena;
    OnnxModel *model;
    Map files; /* By their locations. */
    int depth; /* Of graphs and types. */
    LIST(SparseTensor) sparse;
} Decoder;

/* tensor.c */

OnnxTensor *decode_tensor(Decoder *decoder, Wire wire);
OnnxTensor *decode_sparse_tensor(Decoder *decoder, Wire wire);
void decode_integers(Decoder *decoder, const Wire *field, Integers *integers); /* Appends. */
void densify_sparse_tensors(const Decoder *decoder);

/* listing.c */

/* Gives the model, its inputs and all of its nodes their locations. */
void model_locate(Diagnostics *diagnostics, OnnxModel *model);

/* order.c */

/* Sorts and prunes the nodes of a graph and of those inside it, and finds their captures. */
void graph_order(Diagnostics *diagnostics, OnnxGraph *graph);

#endif
