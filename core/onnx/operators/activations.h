/* Activation functions by their ONNX names, for the operators that name one in an attribute. */
#ifndef TENON_CORE_ONNX_OPERATORS_ACTIVATIONS_H
#define TENON_CORE_ONNX_OPERATORS_ACTIVATIONS_H

#include "core/onnx/call.h"

typedef struct {
    const char *name;
    Node *(*build)(OnnxCall *call, Node *x, double alpha, double beta);
    const char *operator_name; /* In place of `build`, if one of Tenon's operators is the whole function. */
    int parameter_count;       /* How many of alpha and beta it takes. */
    double defaults[2];
} OnnxActivation;

/* The activation with that name, in either case of letters; or an error. */
const OnnxActivation *onnx_activation(OnnxCall *call, const char *name);
Node *onnx_activate(OnnxCall *call, const OnnxActivation *activation, Node *x, double alpha, double beta);

#endif
