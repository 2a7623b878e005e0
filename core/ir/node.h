/* The IR. Types, expressions, statements, functions and modules are all one struct, so one walker sees every field.
 * Nodes are immutable and live as long as their context. kinds.h says what each kind holds. */
#ifndef TENON_CORE_IR_NODE_H
#define TENON_CORE_IR_NODE_H

#include "core/ir/dtype.h"
#include "core/ir/kinds.h"
#include "core/support/diagnostics.h"
#include "core/support/map.h"

enum { MAXIMUM_RANK = 32, MAXIMUM_NODE_DEPTH = 4000 };

typedef union {
    int64_t integer;
    double real;
    const char *text; /* Interned: equal texts are one pointer. */
    const struct TensorData *tensor;
} NodeValue;

typedef enum { VALUE_NONE, VALUE_INTEGER, VALUE_REAL, VALUE_TEXT, VALUE_TENSOR } ValueKind;

/* What a node, or anything below it, is. */
typedef enum {
    HAS_LOAD = 1,    /* LOAD */
    HAS_CALL = 2,    /* CALL or OPAQUE: it may read or write anything. */
    HAS_REQUIRE = 4, /* REQUIRE */
    HAS_REDUCE = 8,  /* REDUCE */
} NodeSummary;

typedef struct Node {
    uint8_t kind;    /* NodeKind */
    uint8_t summary; /* NodeSummary */
    uint16_t depth;
    DataType dtype;
    uint32_t count;
    uint32_t serial;    /* The order of creation. It must reach no output. */
    uint64_t variables; /* A Bloom filter of the VARIABLEs and BUFFERs in and below the node. */
    NodeValue value;
    struct Context *context; /* That made it. */

    /* Hints on UNIQUE nodes. They are no part of the structure, and may be set at any time. */
    const char *name;
    Location location;

    /* The last walk that met the node, and what it made of it. */
    uint32_t walk;
    struct Node *replacement;

    struct Node *simplified; /* Remembered by core/arithmetic. */
    struct Node *operands[];
} Node;

typedef LIST(Node *) NodeList;

/* An outer walk's mark, which the walk at `depth` has overwritten and will put back. */
typedef struct {
    Node *node, *replacement;
    uint32_t walk, depth;
} WalkMark;

typedef struct Context {
    Arena *arena;
    Diagnostics *diagnostics;
    Location location; /* Given to new UNIQUE nodes, and to errors that have no better place. */
    bool verifies;     /* See verify.h. TENON_VERIFY=1 sets it. */

    /* The operator whose sizes are being worked out, or NULL. Meanwhile, constant indices may not overflow. */
    const char *sized_operator;

    /* Private to core/ir. */
    struct Interned *interned;
    size_t interned_count, interned_capacity;
    Map texts, tensors;
    uint32_t node_count, walk_count;
    LIST(uint32_t) walks; /* The first `walk_depth` have begun and not ended. */
    size_t walk_depth;
    LIST(WalkMark) overwritten;

    /* Tables in which other parts of core remember their answers, keyed by node. */
    Map bounds, operator_calls;
} Context;

/* A context in the diagnostics' arena. */
Context *context_create(Diagnostics *diagnostics);

/* The context's one copy of a text, as a C string. */
const char *context_intern(Context *context, const char *text, size_t size);
const char *context_intern_string(Context *context, const char *string);

/* Stops the work with an error at the context's location. */
#define CONTEXT_FAIL(context, ...) diagnostics_fail((context)->diagnostics, (context)->location, __VA_ARGS__)

/* Makes a node exactly as described. make.h has friendlier constructors. */
Node *node_create(Context *context, NodeKind kind, DataType dtype, NodeValue value, Node *const *operands,
                  size_t count);

/* Spreads into the `operands, count` arguments of a function: `make_list(context, NODES(a, b))`. */
#define NODES(...) (Node *[]){__VA_ARGS__}, sizeof((Node *[]){__VA_ARGS__}) / sizeof(Node *)
#define NO_VALUE ((NodeValue){0})
#define INTEGER_VALUE(number) ((NodeValue){.integer = (number)})

/* A node like `model`, hints included, with other operands. */
Node *node_rebuild(Context *context, const Node *model, Node *const *operands, size_t count);

/* The same with one operand replaced; `node` itself if that changes nothing. */
Node *node_with(Context *context, Node *node, size_t index, Node *operand);

const char *node_kind_name(NodeKind kind);
ValueKind node_value_kind(NodeKind kind);
bool node_kind_is_shared(NodeKind kind);

static inline bool node_is(const Node *node, NodeKind kind) {
    return node && node->kind == kind;
}

static inline bool node_is_integer(const Node *node, int64_t value) {
    return node_is(node, NODE_INTEGER) && node->value.integer == value;
}

extern const uint32_t KIND_CLASSES[NODE_KIND_COUNT];

/* `classes` is a union of KindClass. */
static inline bool kind_is_in(NodeKind kind, unsigned classes) {
    return KIND_CLASSES[kind] & classes;
}

static inline bool node_is_in(const Node *node, unsigned classes) {
    return node && kind_is_in(node->kind, classes);
}

/* An item of a LIST, a SHAPE, a TUPLE or the like. A negative position counts from the end. */
static inline Node *item_of(const Node *list, int position) {
    return list->operands[position < 0 ? position + (int)list->count : position];
}

/* An argument of an INTRINSIC or an OPAQUE. */
static inline Node *argument_of(const Node *call, int position) {
    return call->operands[position];
}

/* Whether the node fails if its second operand is zero. */
static inline bool node_divides_integers(const Node *node) {
    return node_is_in(node, KINDS_DIVISION) && !dtype_is_float(node->dtype);
}

/* The position of `item` among the operands of `list`, or -1. */
int node_index_of(const Node *list, const Node *item);

bool node_list_has(const NodeList *list, const Node *node);

/* Appends each operand of `node`. */
void node_list_append(Context *context, NodeList *list, const Node *node);

/* The value under a key of a DICTIONARY, which may be NULL; NULL if there is none. */
Node *node_lookup(const Node *dictionary, const char *key);

/* Declares `item` as a pointer to each operand in turn. */
#define NODE_FOR_EACH(item, node) \
    for (Node *const *item = (node)->operands; item < (node)->operands + (node)->count; item++)

#endif
