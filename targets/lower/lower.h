/* Lowering: TIR-to-TIR passes, a file each, that leave so little that an emitter only transcribes. Each takes a
 * PRIM_FUNC and returns one. `lower_unit` runs them all for a CPU; a GPU picks its own, in the same order.
 *
 * The lowered form:
 * - Parameters are scalar VARIABLEs. A BUFFER is flat, has a scalar dtype, and is only a view of its BUFFER_DATA.
 *   Its index is 64-bit. ALLOCATE reserves a constant size and defines the variable that is its buffer's data.
 * - Statements are SEQUENCE, STORE, EVALUATE, BIND, ALLOCATE, FOR, WHILE, IF, BREAK, CONTINUE, RETURN and ASSERT.
 *   A CALL or OPAQUE is the whole value of a BIND, EVALUATE or RETURN. There is no REQUIRE or LET.
 * - DIVIDE, REMAINDER, shifts and CAST are the machine's own: their operands are in range. Nothing floors.
 * - bool has no arithmetic. float16 and bfloat16 are only moved, selected and reinterpreted, but see `Lowering`.
 * - As handles, a STRING is a C string, a LIST of literals, strings or LISTs is a constant table, and a GLOBAL
 *   is a function. */
#ifndef TENON_TARGETS_LOWER_LOWER_H
#define TENON_TARGETS_LOWER_LOWER_H

#include "targets/target.h"

/* What the emitter can do by itself. */
typedef struct {
    bool converts_float16;  /* CAST between float16 and float32. */
    bool orders_floats;     /* MINIMUM and MAXIMUM of floats, passing NaN on. */
    bool scales_floats;     /* LDEXP of sixteen float32 lanes by whole float32 exponents. */
    bool widens_masks;      /* It has masked loads, but no registers for masks. */
    const Machine *machine; /* Its table says which DOT intrinsics; NULL for none. */
    bool has_vectors;
    bool writes_c;                /* Its expressions are trees, and its vectors have only C's operators. */
    bool runs_on_device;          /* Its stack is no caller's, and it has no scratch memory. */
    bool allocates_on_device;     /* The frame's memory is a GPU's, so only the "global" scope may use it. */
    bool checked;                 /* Every access is compared with its buffer's shape. */
    int64_t largest_stack_buffer; /* In bytes, for the "global" scope. */
} Lowering;

/* What a CPU's emitter can do for this function. */
Lowering lowering_for(const Target *target, const Node *function);

/* Blocks become plain statements, and their buffers ALLOCATEs. Loop variables get bounds, and an extent that
 * might wrap becomes 64-bit. Matches must have been lowered. */
Node *lower_blocks(Context *context, Node *function);

/* Expands the OPAQUE calls that need nothing of the target. */
Node *lower_builtins(Context *context, Node *function);

/* Gives each trip of a parallel loop its own copy of the buffers that only that loop uses. */
Node *lower_private_buffers(Context *context, Node *function);

/* Puts a REQUIRE on each index. */
Node *lower_checks(Context *context, Node *function);

/* Flattens buffers, makes buffer parameters pointers, and drops DECLAREs. An ALLOCATE's size may still vary. */
Node *lower_buffers(Context *context, Node *function);

/* Turns LOOP_VECTORIZED loops into vector statements, or into serial loops where that cannot be done. */
Node *lower_vectorized_loops(Context *context, Node *function);

/* Expands LOOP_UNROLLED loops, up to a cap. */
Node *lower_unrolled_loops(Context *context, Node *function);

/* Groups the terms of a scheduled kernel's symbolic addresses by the loops in which they change. On a CPU the
 * function gets this attribute, which tells an emitter that a sum's terms are in the order in which to add them. */
#define ATTRIBUTE_NESTED "tenon.nested"
enum { LARGEST_ADDRESS_SCALE = 8 };
Node *lower_addresses(Context *context, Node *function, const Lowering *lowering);

/* Leaves no vectors; or with `keeps_operators`, after `lower_arithmetic`, only what GNU C can do with them. A SHUFFLE
 * then either picks one lane of one vector or concatenates scalars. There must be no LET. */
Node *lower_lanes(Context *context, Node *function, bool keeps_operators);

/* Computes float16 and bfloat16 in float32. */
Node *lower_narrow_floats(Context *context, Node *function, const Lowering *lowering);

/* Expands float32's exp, log, tanh and erf, and every float's sigmoid, rsqrt, exp10 and small powers. A CPU's vectors
 * get float32's other transcendental functions too. */
Node *lower_math(Context *context, Node *function, const Lowering *lowering);

/* A shorter exp(x), for x <= 0 or NaN. It may give zero for a subnormal result, which is slow to compute with. */
Node *exp_of_negative(Node *x);

/* Combines the tests of a mask as integers. */
Node *lower_masks(Context *context, Node *function);

/* Gives division, shifts, casts, integer powers, bool arithmetic and float extremes their meaning. */
Node *lower_arithmetic(Context *context, Node *function, const Lowering *lowering);

/* Moves each REQUIRE (as an ASSERT), LET and call out of its expression. With `names_shared`, a value that a statement
 * uses twice gets a BIND too, so that every expression is a tree. */
Node *lower_effects(Context *context, Node *function, bool names_shared);

/* Every pass. Returns a LIST of PRIM_FUNCs with C's calling convention, callees first and each with its `name`; the
 * last is the TenonKernel. They have no ASSERT, and their loops run serially. With a `body_name`, the TenonKernel only
 * unpacks its arguments for a function of that name. */
Node *lower_unit(Context *context, Node *function, const char *symbol, const char *body_name, const Lowering *lowering);

/* A LIST of lowered functions as script. */
Bytes lower_print(Context *context, const Node *functions);

#endif
