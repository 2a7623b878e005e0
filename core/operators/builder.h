/* The builder that operators' rows and `R.emit_te` are written with. A row that transposes is
 *
 *     Node *x = builder_argument(builder, "x");
 *     Node *i = AXIS("i", size_of(x, 1)), *j = AXIS("j", size_of(x, 0));
 *     return builder_stage(builder, "transposed", LIST_OF(i, j), LOAD(x, j, i));
 *
 * A row's function always sees tensors as BUFFERs with a dtype and a full shape of int64 sizes, some perhaps symbolic.
 * It runs for inference too, so it holds all of the operator's shape logic and checks. */
#ifndef TENON_CORE_OPERATORS_BUILDER_H
#define TENON_CORE_OPERATORS_BUILDER_H

#include "core/arithmetic/simplify.h"
#include "core/ir/items.h"
#include "core/ir/notation.h"
#include "core/operators/operator.h"

/* A size nested more deeply is replaced by a new one, so that sizes do not grow along a chain of operators. */
enum { DEEPEST_SIZE = 32 };

struct Builder {
    Context *context;
    const Operator *row; /* NULL outside the operator table. */

    /* In the signature's order. For `build`, a tensor is a BUFFER, a `tensors` is a TUPLE of them, and a `shape` is a
     * SHAPE; an integer scalar given for `indices` stays one. For `infer` and `respell` they are as in an APPLY. */
    Node **arguments;
    struct Draft *draft; /* What has been built so far. */
};

/* Arguments, by the name of their parameter */

Node *builder_argument(Builder *builder, const char *name);
void builder_set_argument(Builder *builder, const char *name, Node *value); /* For `respell`. */
int64_t builder_integer(Builder *builder, const char *name);                /* An `int` or a `bool`. */
Node *builder_index(Builder *builder, const char *name); /* A `scalar` that must be an integer, as int64. */
double builder_real(Builder *builder, const char *name);
DataType builder_dtype(Builder *builder, const char *name, DataType if_none);

/* The position of a `str` among choices such as "fast|clip|wrap"; any other string is an error that lists them. */
int builder_choice(Builder *builder, const char *name, const char *choices);

/* An axis number, which may count from the end, as one below `rank`; or an error. */
int builder_wrap_axis(Builder *builder, int64_t axis, int rank);
int builder_axis(Builder *builder, const char *name, int rank); /* The same for an `int` argument. */

/* A LIST of axis numbers as a set of bits; NULL means all. A repeated axis is an error. */
uint64_t builder_axis_set(Builder *builder, const Node *axes, int rank);

/* Checks. An error names the operator and is followed by its operands' types. */

_Noreturn void builder_fail(Builder *builder, const char *format, ...) PRINTF_LIKE(2);

/* What to return if the result's rank depends on a symbolic size. Only building the call gives the error. */
Node *builder_unknown_rank(Builder *builder, DataType dtype, const char *message);

/* A claim about sizes: an error if provably false, else checked before the kernel runs unless provably true. The
 * message enters the library, so it holds no name from the script. */
void builder_require(Builder *builder, Node *condition, const char *message);
void builder_require_when_run(Builder *builder, Node *condition, const char *message); /* Never an error. */
void builder_check_rank(Builder *builder, int64_t rank);                               /* That a tensor may have it. */
void builder_check_shape(Builder *builder, const Node *sizes); /* The same, as far as the sizes are constants. */
void builder_require_rank(Builder *builder, const Node *buffer, int rank);
void builder_require_sizes(Builder *builder, const Node *buffer, const Node *sizes, const char *message);
void builder_require_float(Builder *builder, const Node *buffer);
void builder_require_integer(Builder *builder, const Node *buffer);
void builder_require_same_dtype(Builder *builder, const Node *a, const Node *b);

/* Shapes. A negative position counts from the end. What takes a LIST takes a SHAPE or TUPLE too. */

static inline int rank_of(const Node *buffer) {
    return (int)buffer_shape(buffer)->count;
}

static inline Node *size_of(const Node *buffer, int position) {
    return item_of(buffer_shape(buffer), position);
}

/* The one of some sizes that a position known only at run time names. */
Node *builder_item_at(Builder *builder, const Node *sizes, Node *position);

/* The indices, as a LIST, of the element at a row-major offset. */
Node *builder_unflatten(Builder *builder, const Node *sizes, Node *offset);

/* The SHAPE that two broadcast to. Sizes that cannot be proved equal are compared, and broadcast, at run time. */
Node *builder_broadcast(Builder *builder, const Node *first, const Node *second);

/* The indices into `shape` for a LIST of axes over a shape that it broadcasts to, aligned at their ends. */
Node *builder_broadcast_indices(Builder *builder, const Node *shape, const Node *axes);

/* Stages */

/* A LIST of new axes, one for each of the sizes, which are simplified. */
Node *builder_axes(Builder *builder, const Node *sizes);
Node *builder_load(Builder *builder, Node *buffer, const Node *indices);

/* The element of a buffer that has only one. */
Node *builder_load_only(Builder *builder, Node *buffer);

/* The element of a buffer that is known to broadcast to the axes. */
Node *builder_load_broadcast(Builder *builder, Node *buffer, const Node *axes);

/* The same for a buffer that must broadcast to the sizes, at any indices into them. */
Node *builder_load_expanded(Builder *builder, Node *buffer, const Node *sizes, const Node *indices,
                            const char *message);

/* A new BUFFER, shaped like the axes and with the value's dtype, that holds the value at each of their points. */
Node *builder_stage(Builder *builder, const char *name, Node *axes, Node *value);

/* The buffer's elements in row-major order, under other sizes with the same product. */
Node *builder_reshape(Builder *builder, const char *name, Node *buffer, const Node *sizes);

/* The buffer with the dimensions in `set` merged into one, which is the last. */
Node *builder_merge(Builder *builder, Node *data, uint64_t set);

/* What a dtype accumulates in: float32 for float16 and bfloat16, and any other in itself. */
static inline DataType wide_dtype(DataType dtype) {
    return dtype_is_float(dtype) && dtype.bits < 32 ? DTYPE_FLOAT(32) : dtype;
}

/* The value in its wide dtype. */
Node *builder_widen(Node *value);

/* An index that came from data, as int64: it counts from the end if negative, and fails the call if out of range. */
Node *builder_checked_index(Builder *builder, Node *index, Node *size);

/* Loop code, for what stages cannot say. Each run of it becomes a kernel of its own, compiled as it stands.
 * A LOAD is an expression that reads when it is used: `builder_let` keeps a value across a store. */

/* Storage with undefined contents. One made inside a loop lasts to that loop's end. */
Node *builder_allocate(Builder *builder, const char *name, DataType dtype, const Node *sizes);

/* Storage that starts with the contents of a buffer that no longer changes. Only outside loops. */
Node *builder_copy(Builder *builder, const char *name, Node *source);

/* A mutable scalar: read it by using the node that is returned, and set it with `builder_assign`. */
Node *builder_local(Builder *builder, const char *name, Node *initial);

/* A variable with the expression's present value. It lasts to the end of the enclosing loop or run of loop code. */
Node *builder_let(Builder *builder, const char *name, Node *value);

/* Stores to the element that a LOAD names: `builder_assign(builder, LOAD(out, i), value)`. */
void builder_assign(Builder *builder, Node *load, Node *value);

/* Each of these opens a construct that one `builder_end` closes. `builder_for` counts from 0 and returns its variable.
 * `builder_for_each` loops over a shape and returns a LIST of indices; LOOP_PARALLEL makes the whole nest parallel. */
Node *builder_for(Builder *builder, const char *name, Node *extent);
Node *builder_for_each(Builder *builder, LoopKind kind, const Node *sizes);
void builder_annotate(Builder *builder, const char *key, Node *value); /* The loop just opened. */
void builder_while(Builder *builder, Node *condition);
void builder_attribute(Builder *builder, const char *key, Node *subject, Node *value);
void builder_if(Builder *builder, Node *condition);
void builder_break(Builder *builder);
void builder_end(Builder *builder);

/* Sizes that depend on data. Only outside loops. */

/* Ends the kernel, and returns a SHAPE of new sizes with the contents of an int64 vector of constant length, which are
 * not negative. A result shaped by them is inferred to have only a rank. */
Node *builder_read_sizes(Builder *builder, Node *vector);

/* The same for one int64 expression, which may load. */
Node *builder_read_size(Builder *builder, Node *value);

/* A new size with the value of an expression of sizes. A result shaped by it is inferred to have only a rank. */
Node *builder_name_size(Builder *builder, Node *value);

/* Use outside the operator table */

Builder *builder_create(Context *context);

/* Makes a Relax atom the kernel's next parameter, used or not, and returns what stands for it: a BUFFER for a tensor of
 * known rank and dtype, and a scalar for a scalar. Any other scalar variable that is used goes after the outputs. */
Node *builder_input(Builder *builder, Node *value);

/* A BODY in kernel form whose result is `result` with tensors in place of BUFFERs. Stages alone give one INVOKE. */
Node *builder_finish(Builder *builder, Node *result);

/* Shorthand for constants, axes and lists, wherever `builder` is in scope. */
#define INDEX(number) make_index(builder->context, number)
#define AXIS(name, extent) make_axis(builder->context, name, simplify(builder->context, extent))
#define LIST_OF(...) make_list(builder->context, NODES(__VA_ARGS__))
#define EMPTY_LIST make_list(builder->context, NULL, 0)
#define TUPLE_OF(...) MAKE(builder->context, NODE_TUPLE, __VA_ARGS__)

#endif
