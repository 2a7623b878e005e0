/* An ONNX file, decoded. It holds only what bears on the model's meaning: the declared types of results and of values
 * inside a graph are often stale, and are left out. Strings are never NULL unless that is said. */
#ifndef TENON_CORE_ONNX_FILE_MODEL_H
#define TENON_CORE_ONNX_FILE_MODEL_H

#include "core/onnx/file/elements.h"
#include "core/onnx/file/limits.h"
#include "core/support/file.h"
#include "core/support/map.h"

typedef LIST(int64_t) Integers;
typedef struct OnnxGraph OnnxGraph;

typedef struct {
    const char *name;
    const OnnxElement *element;
    Integers shape;
    Bytes bytes;            /* Compact and little-endian, and just enough for the shape. None for a void dtype. */
    const MappedFile *file; /* In which the bytes lie; NULL if they had to be decoded. */
    bool is_attribute;      /* And no initializer. It is named after the output of its node. */
    size_t position;        /* In `OnnxModel.tensors`. */
} OnnxTensor;

typedef struct {
    int64_t value;    /* Negative if it is not fixed. */
    const char *name; /* NULL if it has none. */
} OnnxSize;

typedef LIST(OnnxSize) OnnxShape;

/* An input of a graph, or the value of a type attribute. */
typedef struct {
    const char *name;
    const char *container;      /* NULL for a tensor; else "sequence", "map", "optional" or the like. */
    const OnnxElement *element; /* Of the tensor, or of those in the container. */
    bool has_shape;
    OnnxShape shape;
    Location location;
} OnnxDeclaration;

typedef enum {
    ONNX_UNDEFINED,
    ONNX_FLOAT,
    ONNX_INTEGER,
    ONNX_STRING,
    ONNX_TENSOR, /* A sparse one too, made dense. */
    ONNX_GRAPH,
    ONNX_FLOATS,
    ONNX_INTEGERS,
    ONNX_STRINGS,
    ONNX_SPARSE_TENSOR = 11,
    ONNX_TYPE = 13,
} OnnxAttributeType;

/* A lone number or string is a list of one. */
typedef struct {
    const char *name;
    const char *reference; /* Inside a function: the caller's attribute that this one stands for; or NULL. */
    OnnxAttributeType type;
    Integers integers;
    LIST(float) floats;
    Strings strings;
    OnnxTensor *tensor;
    OnnxGraph *graph;
    OnnxDeclaration declaration;
} OnnxAttribute;

typedef LIST(OnnxAttribute) OnnxAttributes;

typedef struct {
    const char *name, *domain, *type, *overload; /* The type is its operator. The default domain is "". */
    Strings inputs, outputs;                     /* One that is left out is "". */
    OnnxAttributes attributes;
    Location location;
} OnnxNode;

struct OnnxGraph {
    LIST(OnnxDeclaration) inputs; /* Without those that are initializers. */
    LIST(OnnxDeclaration) outputs;
    LIST(OnnxTensor *) initializers;
    LIST(OnnxNode *) nodes; /* Only those that the outputs need, each after the ones that it needs. */
    Strings captures;       /* The names that it takes from the graphs around it. */
};

typedef Map OnnxOpsets; /* From a domain to its version, an int64_t. */

typedef struct {
    const char *name, *domain, *overload;
    OnnxGraph graph;
    OnnxAttributes defaults;
    OnnxOpsets opsets;
    OnnxBulk bulk;
} OnnxFunction;

typedef struct {
    OnnxGraph graph;
    OnnxOpsets opsets;
    LIST(OnnxFunction *) functions;
    LIST(OnnxTensor *) tensors; /* All, wherever they stand. */
    LIST(MappedFile *) files;   /* The model's own, and then those with external data. */
    Location location;          /* Of the file as a whole. */
    OnnxBulk bulk;              /* Without that of its functions. */
} OnnxModel;

/* Decodes a file and maps its external data, without reading its weights. The nodes and the inputs get
 * locations in a listing, so a message shows a node's number where a script's shows a line. */
OnnxModel *onnx_decode(Diagnostics *diagnostics, MappedFile *mapped);

/* The hash of the model's own file without the bytes of the tensors that lie in it, which it does not touch. */
Hash onnx_outline_hash(const OnnxModel *model);

#endif
