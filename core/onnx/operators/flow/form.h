/* A form is the type of an ONNX value at a point where several meet: the end of an If, or the start of a loop's trip.
 * Relax passes only tensors and scalars there, so the form says which of those, its parts, such a value is made of. */
#ifndef TENON_CORE_ONNX_OPERATORS_FLOW_FORM_H
#define TENON_CORE_ONNX_OPERATORS_FLOW_FORM_H

#include "core/onnx/operators/flow/container.h"

typedef enum { FORM_NOTHING, FORM_TENSOR, FORM_LISTED, FORM_PACKED } FormKind;

typedef struct {
    OnnxValue only; /* Set if all the values are one and the same. It then needs no parts. */
    FormKind kind;
    bool is_optional;
    DataType dtype;
    const OnnxElement *narrow;
    Node *shapes; /* A LIST of shapes, one for each tensor of a list and otherwise just one. A NULL size varies. */
} Form;

Form form_of(OnnxCall *call, OnnxValue value);

/* Widens a form to take in another, and forgets the sizes that the call's builder does not know. False if no form can
 * hold both. */
bool form_join(OnnxCall *call, Form *form, Form other);
bool form_equal(Form a, Form b);
const char *form_text(Context *context, Form form); /* For messages. */

/* Appends the parts of a value that fits the form. */
void form_give(OnnxCall *call, Form form, OnnxValue value, NodeList *parts);

/* Where parts come from: the fields of a tuple in turn, or without one, new parameters of the call's builder. */
typedef struct {
    Node *tuple;
    NodeList parts; /* So far. */
} PartSource;

Node *part_take_scalar(OnnxCall *call, PartSource *source, const char *name);
Node *part_take_tensor(OnnxCall *call, PartSource *source, DataType dtype, const Node *sizes); /* NULLs become new. */
OnnxValue form_take(OnnxCall *call, Form form, PartSource *source);

#endif
