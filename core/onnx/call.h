/* What the rows of the ONNX operator table are written with. A row builds Tenon's own operators, and does no
 * arithmetic:
 *
 *     static Node *translate_softsign(OnnxCall *call) {
 *         Node *x = onnx_input(call, "input");
 *         return R("divide", x, R("add", R("abs", x), onnx_like(call, x, 1)));
 *     }
 *     ... {"Softsign", 1, "input", translate_softsign}, ...
 *
 * Every tensor that a row sees has a dtype and a whole shape, of sizes that may be symbolic. */
#ifndef TENON_CORE_ONNX_CALL_H
#define TENON_CORE_ONNX_CALL_H

#include "core/arithmetic/simplify.h"
#include "core/ir/items.h"
#include "core/ir/notation.h"
#include "core/onnx/file/model.h"
#include "core/onnx/operator.h"
#include "core/relax/function.h"

/* What a name in a graph stands for. All zeros is an input that is left out. */
typedef struct {
    Node *node;                /* A tensor; NULL for a stored one, and an empty TUPLE beside a container. */
    const OnnxTensor *stored;  /* An initializer or a constant, which enters the function only if a row asks for it. */
    const OnnxElement *narrow; /* If its elements are of a narrow type, and held in a wider dtype. */

    const struct OnnxContainer *container; /* For a sequence or an optional (operators/flow/container.h). */
} OnnxValue;

static inline bool onnx_is_given(OnnxValue value) {
    return value.node || value.stored;
}

static inline OnnxValue onnx_stored_value(const OnnxTensor *tensor) {
    return (OnnxValue){.stored = tensor, .narrow = onnx_element_is_narrow(tensor->element) ? tensor->element : NULL};
}

struct OnnxCall {
    Context *context;
    RelaxBuilder *builder; /* Where bindings go. A row that opens a nested function puts its builder here meanwhile. */
    const OnnxNode *node;
    const OnnxOperator *row;
    int64_t opset; /* Of the node's domain. */
    OnnxValue *inputs, *outputs;
    size_t input_count, output_count;

    /* The narrow type of the outputs that are held in its dtype. It starts as the first input's, so that it survives
     * data movement; a row that converts sets it. */
    const OnnxElement *narrow;

    struct OnnxScope *scope;
    const struct OnnxSignature *signature;
    Node **defaults; /* If it is set, a DICTIONARY that gets the fallback of each attribute that the row asks for. */
};

/* Errors. The place names the node, and a note gives the types of its inputs. */
#define ONNX_FAIL(call, ...) CONTEXT_FAIL((call)->context, __VA_ARGS__)

/* Inputs, by their names in the signature. One that is left out, or that the signature lacks, gives NULL. */

Node *onnx_input(OnnxCall *call, const char *name);
Node *onnx_inputs(OnnxCall *call, const char *name); /* A TUPLE of that input and all after it. */
OnnxValue onnx_value(OnnxCall *call, const char *name);
Node *onnx_tensor(OnnxCall *call, OnnxValue value); /* Fails unless it is a tensor or left out. */

/* A stored scalar is a literal, which kernels hold. This makes it a weight, as a scale or a zero point should be: then
 * layers share their kernels, and new values compile nothing. */
Node *onnx_weight(OnnxCall *call, const char *name);
Node *onnx_as_weight(OnnxCall *call, OnnxValue value);

/* Attributes. Each of these fails if the attribute has another type. */

const OnnxAttribute *onnx_attribute(OnnxCall *call, const char *name, OnnxAttributeType type); /* Or NULL. */
bool onnx_has(OnnxCall *call, const char *name); /* An attribute or an input. */
int64_t onnx_integer(OnnxCall *call, const char *name, int64_t fallback);
int64_t onnx_required_integer(OnnxCall *call, const char *name);
int64_t onnx_in_range(OnnxCall *call, const char *name, int64_t number, int64_t least, int64_t most); /* Or fails. */
int64_t onnx_count(OnnxCall *call, const char *name); /* A required integer from 1 to INT32_MAX. */
double onnx_real(OnnxCall *call, const char *name, double fallback);
const char *onnx_string(OnnxCall *call, const char *name, const char *fallback);

/* The position of a string among choices such as "constant|reflect|edge", of which the first is the default. */
int onnx_choice(OnnxCall *call, const char *name, const char *choices);

/* The type that an integer attribute names, or NULL without one. Fails if Tenon cannot compute in it. */
const OnnxElement *onnx_element_type(OnnxCall *call, const char *name);

/* Numbers that are an attribute in some opsets and an input in others. Each gives a LIST, or NULL if they are left out.
 */

Node *onnx_indices(OnnxCall *call, const char *name);   /* Of int64 expressions. The call reads those that are data. */
Node *onnx_constants(OnnxCall *call, const char *name); /* Of INTEGERs or FLOATs. Fails unless all are constant. */
Node *onnx_constants_if_known(OnnxCall *call, const char *name); /* The same, but then it gives NULL. */

/* An axis that may count from the end, as one below `rank`; or an error. */
int onnx_axis(OnnxCall *call, int64_t axis, int rank);
void onnx_require_rank(OnnxCall *call, const char *name, const Node *tensor, int least, int most);

/* Nothing is required of a tensor that is left out. */
void onnx_require_shape(OnnxCall *call, const char *name, const Node *sizes);

/* Outputs */

bool onnx_wants(const OnnxCall *call, size_t output);
void onnx_output(OnnxCall *call, size_t output, Node *value); /* Nothing happens if it is not wanted. */

/* Building */

/* Binds a call of one of Tenon's operators. The last arguments go by the keywords in brackets, and NULL is None:
 * `R("nn.softmax(axis)", x, INDEX(-1))`. The fields of a tuple are bound too, and come as a TUPLE. */
#define R(spelling, ...) onnx_apply(call, spelling, NODES(__VA_ARGS__))
Node *onnx_apply(OnnxCall *call, const char *spelling, Node *const *arguments, size_t count);

/* A tensor of rank 0 with the dtype of another; and a literal one of any shape, from a LIST of INTEGERs or FLOATs. */
Node *onnx_like(OnnxCall *call, const Node *tensor, double number);
Node *onnx_literal(OnnxCall *call, DataType dtype, const Node *sizes, const Node *numbers);

/* The tensor itself if it has that dtype, or those sizes. */
Node *onnx_cast(OnnxCall *call, Node *tensor, DataType dtype);
Node *onnx_reshape(OnnxCall *call, Node *tensor, const Node *sizes);

Node *onnx_widen(OnnxCall *call, Node *tensor); /* Float16 and bfloat16 as float32, and any other as it is. */
Node *onnx_scale(OnnxCall *call, Node *tensor, double factor); /* The tensor itself for a factor of 1. */

/* From a uint8 tensor, one whose last axis has a uint8 for each run of `bits` bits, the lowest first. */
Node *onnx_unpack(OnnxCall *call, Node *bytes, int bits);

/* Translates a graph from an attribute where the call's builder stands. It sees the names around the node. Gives a
 * value for each of its outputs. */
OnnxValue *onnx_subgraph(OnnxCall *call, const OnnxGraph *graph, const OnnxValue *inputs, size_t count);

static inline DataType tensor_dtype(const Node *tensor) {
    return type_of(tensor->context, (Node *)tensor)->dtype;
}

static inline Node *tensor_shape(const Node *tensor) {
    return type_shape(type_of(tensor->context, (Node *)tensor));
}

static inline int tensor_rank(const Node *tensor) {
    return (int)tensor_shape(tensor)->count;
}

static inline Node *tensor_size(const Node *tensor, int axis) {
    return item_of(tensor_shape(tensor), axis);
}

/* Shorthand for arguments, wherever `call` is in scope. */
#define INDEX(number) make_index(call->context, number)
#define REAL(number) make_float(call->context, DTYPE_FLOAT(64), number)
#define BOOLEAN(truth) make_bool(call->context, truth)
#define STRING(text) make_string(call->context, text)
#define DTYPE(dtype) make_dtype(call->context, dtype)
#define LIST_OF(...) make_list(call->context, NODES(__VA_ARGS__))
#define EMPTY_LIST make_list(call->context, NULL, 0)

#endif
