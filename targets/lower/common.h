/* What several lowering passes, and the emitters, need. */
#ifndef TENON_TARGETS_LOWER_COMMON_H
#define TENON_TARGETS_LOWER_COMMON_H

#include "core/arithmetic/simplify.h"
#include "core/ir/make.h"
#include "core/ir/walk.h"

/* Rewrites from the leaves up, but leaves variables, with their bounds, as they are. New statements get the location
 * of the statement that `after` is given. */
Node *lower_each(Context *context, Node *root, Node *(*after)(void *state, Node *node), void *state);

/* Replaces a variable, and folds the integer arithmetic and the branches that then are constant. */
Node *lower_specialize(Context *context, Node *root, Node *variable, Node *value);

/* False for NULL. */
bool is_statement(const Node *node);
bool is_loop(const Node *node); /* A FOR or a WHILE. Its body is its last operand. */

/* Whether a loop's body holds a RETURN, or a BREAK or CONTINUE of that loop, according to `kind`. */
bool body_leaves_by(Context *context, Node *body, NodeKind kind);
bool body_cuts_trip(Context *context, Node *body); /* By a BREAK or a CONTINUE. */
bool body_may_leave(Context *context, Node *body); /* By any of the three. */

/* Whether a node is a LOAD from the buffer, or a STORE to it. */
bool is_access_to(const Node *node, const Node *buffer);

/* The LOAD of what a STORE writes. */
Node *element_of(Context *context, const Node *store);

/* Roughly the number of nodes that an emitter will go through. */
int64_t statement_size(Context *context, Node *statement);

/* The INTEGER or FLOAT that is in every lane, or NULL. */
Node *uniform_literal(Node *value);

/* The bits of a float16 or bfloat16 FLOAT. */
uint16_t narrow_bits(const Node *literal);

/* Bounds on every lane of an integer. They hold even if its arithmetic wraps. */
Bounds lane_bounds(Context *context, Node *value);

/* Whether a signed ADD, SUBTRACT or MULTIPLY stays inside its dtype. */
bool never_wraps(Context *context, Node *value);

static inline bool bounds_hold(Bounds bounds, int64_t value) {
    return bounds.low <= value && value <= bounds.high;
}

/* How many pieces of that size cover a length. */
Node *count_pieces(Context *context, Node *length, int64_t size);

/* Appends a BIND of an index that is no less than `least`, and returns its variable. A constant stays itself. */
Node *name_count(NodeList *statements, const char *name, Node *value, int64_t least);

/* The value before which a FOR ends, in the dtype of its extent. */
Node *loop_end(const Node *loop);

/* How many times a FOR runs; not positive if it does not. */
Node *loop_trips(Node *loop);

/* The value of a FOR's variable on a trip, counted from 0. */
Node *loop_value(Node *loop, Node *trip);

/* Stops the work because a variable is used where nothing has given it a value. */
_Noreturn void fail_unbound(Context *context);

/* An empty SEQUENCE. */
Node *make_nothing(Context *context);
bool is_nothing(const Node *statement); /* That, or NULL. */

/* The same FOR, run in order. */
Node *make_serial(Context *context, Node *loop);

/* The indices `first`, `first + 1`, ... as a vector. */
Node *make_consecutive(Context *context, Node *first, int lanes);
bool is_consecutive(const Node *indices);

/* One lane of a vector, and `count` neighbouring lanes of several that are concatenated. */
Node *make_lane(Context *context, Node *vector, int lane);
Node *make_lanes(Context *context, Node *const *vectors, size_t vector_count, int first, int count);

/* All lanes of several vectors. It joins two at a time, which a code generator knows to cost nothing. */
Node *make_concatenation(Context *context, Node *const *vectors, size_t count);

/* A handle variable that points to the dtype. `scope` may be NULL. */
Node *make_pointer(Context *context, const char *name, DataType dtype, const char *scope);

/* A flat buffer over a handle. `size` and `scope` may be NULL. */
Node *make_view(Context *context, Node *data, DataType dtype, Node *size, Node *scope);

/* Whether a BUFFER, or the pointee of a handle variable, has that scope. */
bool has_scope(const Node *node, const char *scope);

/* Whether a BUFFER's scope is one that several threads of a GPU reach. */
bool is_shared(const Node *buffer);

/* The PRIM_FUNC with an attribute set, or removed if the value is NULL. */
Node *with_attribute(Context *context, Node *function, const char *key, Node *value);

#endif
