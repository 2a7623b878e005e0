/* Reads an ONNX model as a Relax function in script form. docs/onnx.md says what is read, and what it means. */
#ifndef TENON_CORE_ONNX_READ_H
#define TENON_CORE_ONNX_READ_H

#include "core/onnx/file/model.h"
#include "core/relax/replace.h"

/* The shape that `--shape` gives an input in place of its own. */
typedef struct {
    const char *input;
    OnnxShape sizes;
    bool is_used; /* Set when a model has that input. */
} StatedShape;

typedef LIST(StatedShape) StatedShapes;

/* Parses `INPUT=SIZE,...`, where a size is a number or a name. False if it is not of that form. */
bool stated_shape_parse(Arena *arena, const char *argument, StatedShape *shape);

typedef struct {
    Node *parameter; /* Its name is unlike any other parameter's. */
    const OnnxTensor *tensor;
} OnnxWeight;

typedef LIST(OnnxWeight) OnnxWeights;

typedef struct {
    Node *function; /* Its parameters are the graph's inputs, which `num_input` counts, and then the weights. */
    OnnxWeights weights;
} OnnxTranslation;

typedef struct {
    const char *entry; /* The name that the function will have. */
    DimList *dims;
    StatedShapes *shapes;
    Replacements *replacements; /* Or NULL. The function calls their definitions. */
    bool expects_retraining;    /* Then even a float scalar is a weight, and no literal. */
} OnnxRequest;

/* Every operator that is missing is reported; after that, the first fault stops the work. */
OnnxTranslation onnx_read(Context *context, const OnnxModel *model, const OnnxRequest *request);

#endif
