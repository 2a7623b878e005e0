/* The ONNX operator table. call.h is for those who write its rows. */
#ifndef TENON_CORE_ONNX_OPERATOR_H
#define TENON_CORE_ONNX_OPERATOR_H

#include "core/ir/node.h"

typedef struct OnnxCall OnnxCall;

typedef struct {
    const char *name; /* "Add"; outside the default domain, "com.microsoft.FusedConv". */
    int since;        /* Of the rows of one name, a node gets the latest that its opset has reached. */

    /* Its inputs, then a semicolon and its attributes: "X, W, B?; group, pads". A `?` marks an optional input, and
     * `...` after the last one lets it repeat. A node with any other input or attribute is refused, so name only those
     * that the row obeys, or that cannot change a result. */
    const char *signature;

    /* Returns the first output, or NULL if it has set that itself. */
    Node *(*translate)(OnnxCall *call);
    const char *variant; /* Tells apart rows that share a function; often the name of one of Tenon's operators. */
} OnnxOperator;

typedef struct {
    const OnnxOperator *rows; /* Ended by `{0}`. */
    const char *heading;      /* In the manual. */
} OnnxFamily;

extern const OnnxFamily ONNX_TABLE[]; /* Ended by `{0}`. */

#endif
