/* What the files that make kernel form share. */
#ifndef TENON_CORE_PASSES_KERNEL_FORM_KERNEL_FORM_H
#define TENON_CORE_PASSES_KERNEL_FORM_KERNEL_FORM_H

#include "core/passes/passes.h"
#include "core/relax/elements.h"
#include "core/relax/plain.h"
#include "core/relax/types/type.h"

/* The work on one module. */
typedef struct {
    Context *context;
    Raising raising;
    Map functions; /* GLOBAL -> its FUNCTION or PRIM_FUNC in script form */
    Map kernels;   /* PRIM_FUNC -> Kernel */

    /* A PrimFunc's own name goes to the Relax function that invokes it, so other PrimFuncs call it by a second
     * GLOBAL. */
    Map subroutines; /* that GLOBAL -> the PRIM_FUNC */

    Map closures;      /* new variable -> the APPLY of `make_closure` that it is bound to */
    Map mutated;       /* The new variables that some later call may write to. */
    Map broadcasts;    /* new size -> LIST of the sizes that were broadcast to give it */
    Map made_of_sizes; /* The small new tensors that may have been computed from sizes alone. */
    Map tail_calls;    /* GLOBAL -> TailCalls */
    size_t inlined_statements;
    Elements *elements; /* Of what has been emitted since a statement last could write to a tensor. */

    /* TVM's rule has given some operator a shape that its value does not have, so later types of the script may be
     * wrong. */
    bool has_false_type;
} KernelFormer;

/* emitter.c */

/* Where new statements go. */
typedef struct {
    KernelFormer *former;
    Context *context;
    NodeList statements;
    bool is_in_loop;
    Map sizes; /* placeholder, or expression that is not plain -> the size that stands for it in those statements */
} BodyEmitter;

BodyEmitter emitter_open(KernelFormer *former);
void emit(BodyEmitter *emitter, Node *statement);

/* The BODY of the statements so far. */
Node *finish_body(BodyEmitter *emitter, Node *result);

/* An ASSERT, unless the condition certainly holds. */
void emit_assertion(BodyEmitter *emitter, Node *condition, const char *message);

/* A new variable for a value, defined by a BIND or a MATCH_CAST. */
Node *emit_variable(BodyEmitter *emitter, NodeKind definition, const char *name, Node *type, Node *value);

Node *emit_field(BodyEmitter *emitter, Node *tuple, int64_t index, const char *name);

/* The values of a TUPLE or of a variable of a tuple type; the sizes of a shape whose length is known. */
Node *emit_fields(BodyEmitter *emitter, Node *tuple);
Node *emit_sizes(BodyEmitter *emitter, Node *shape);

/* A SHAPE of new sizes, for a MATCH_CAST to define. */
Node *make_unknown_shape(Context *context, size_t rank);

/* known.c */

/* The value of an APPLY that asks for a tensor's shape or elements, as far as those are known; otherwise NULL. */
Node *emit_known_call(BodyEmitter *emitter, Node *call, const char *name);

/* A tensor's element at a row-major offset; NULL if it depends on data that has not been read. */
Node *known_element(BodyEmitter *emitter, Node *tensor, int offset);

/* A TUPLE of all the elements of an integer tensor, as int64s; or NULL. */
Node *known_indices(BodyEmitter *emitter, Node *vector);

/* The only element of an integer or bool tensor, as an int64; NULL if it is not known, or for any other value. */
Node *known_scalar(BodyEmitter *emitter, Node *tensor);

/* A new size with the value of an int64 expression, which must not be negative. Equal expressions give one. */
Node *emit_named_size(BodyEmitter *emitter, Node *value);

/* operators.c */

/* A call whose variables have been given their values, made to mean what it did as it was `written`. */
Node *keep_meaning(BodyEmitter *emitter, const Node *written, Node *call);

/* Emits the statements for the APPLY of an operator that has stages, and returns its value. */
Node *emit_operator(BodyEmitter *emitter, Node *call, const char *name);

/* kernel.c */

/* A PrimFunc made ready for calling. */
typedef struct {
    const char *name;
    size_t declared_count; /* The parameters that the script wrote. The sizes that they imply follow them. */
    Node *loops;           /* The closed PRIM_FUNC. */
    Node *stages;          /* The same raised, if that is allowed and possible. */
    Node *layout;          /* A condition on its parameters: that the strides it states are those of compact tensors. */
    Map written;           /* The parameters that it stores to. */
    Map perhaps_written;   /* Those, and the ones whose addresses it passes on. */
} Kernel;

/* Made once for each function. Fails unless the GLOBAL names a PrimFunc. */
const Kernel *kernel_of(KernelFormer *former, const Node *global);

/* The PRIM_FUNC as a private function that calls others by their subroutine names. */
Node *kernel_subroutine(KernelFormer *former, Node *function, const char *name);

/* call.c */

/* Emits the INVOKE for an APPLY of `call_tir`, `call_tir_inplace`, `vm.call_tir_dyn` or a PrimFunc's GLOBAL, and
 * returns its value. NULL for any other APPLY. */
Node *emit_kernel_call(BodyEmitter *emitter, Node *apply, const char *name);

/* The FUNCTION_KERNEL_ENTRY for a PrimFunc's GLOBAL. */
Node *kernel_entry(KernelFormer *former, Node *global);

/* tail_calls.c */

/* The calls that a function makes of itself in tail position. */
typedef struct {
    Map variables;             /* Those that the calls bind. */
    NodeList carried;          /* The parameters and sizes that some call changes, the scalars first. */
    bool writes_shared_tensor; /* A trip may write to a tensor that it has not made. */
    bool is_loop;
} TailCalls;

/* NULL unless the Relax function of that GLOBAL is a loop. */
const TailCalls *tail_calls_of(KernelFormer *former, Node *global);

/* dead_bindings.c */

/* Whether a kernel-form statement itself may write to a tensor that exists already. */
bool may_mutate(const KernelFormer *former, Node *statement);

/* Adds the variables in an atom to `KernelFormer.mutated`. */
void note_mutated(KernelFormer *former, Node *value);

/* A BODY in kernel form without the pure statements whose values nothing uses, and with storage of its own for each
 * tensor that is mutated. */
Node *drop_dead_bindings(KernelFormer *former, Node *body);

#endif
