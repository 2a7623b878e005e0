/* The passes that reach the runtime through a unit's frame (core/host/abi.h), which is a handle variable. */
#ifndef TENON_TARGETS_LOWER_FRAME_H
#define TENON_TARGETS_LOWER_FRAME_H

#include "targets/lower/lower.h"

/* The scopes of pointers to a TenonFrame and to TenonWords. A view of words has the dtype of the member it uses. */
#define SCOPE_FRAME "tenon.frame"
#define SCOPE_WORDS "tenon.words"
#define SCOPE_ARGUMENTS "tenon.arguments" /* Words that are only read. */

/* The value of a FIELD of the frame: the position of one of its functions. */
typedef enum {
    FRAME_PARALLEL,
    FRAME_CALL,
    FRAME_ALLOCATE,
    FRAME_RELEASE,
    FRAME_FAIL,
    FRAME_LAUNCH,
    FRAME_RELOCATE
} FrameMember;

/* Operands of the CALLs of two of them. The first argument is always the frame. */
enum { FRAME_CALL_SLOT = CALL_ARGUMENTS + 1, FRAME_CALL_WORDS };
enum { FRAME_FAIL_SITE = CALL_ARGUMENTS + 1, FRAME_FAIL_MESSAGE };

typedef struct {
    Context *context;
    Node *frame;
    const char *symbol;
    NodeList functions; /* Those made so far. */
    bool is_unoptimized;
} UnitLowering;

/* Calls one of the frame's functions, with the frame before the arguments. */
Node *frame_call(const UnitLowering *unit, FrameMember member, DataType result, Node *const *arguments, size_t count);

#define DTYPE_STATUS DTYPE_INT(32)

/* A RETURN of the status 0. */
Node *frame_success(Context *context);

/* Makes a call that gives a status, and returns the status unless it is 0. */
Node *frame_propagate(const UnitLowering *unit, Node *call);

/* Appends statements that put the values, and `spare` words after them, in new words; returns the pointer to those.
 * They last until the function packs others. */
Node *frame_pack(Context *context, NodeList *statements, Node *const *values, size_t count, size_t spare);

/* Adds a function that takes the frame, words and `extra` (which may be NULL), and runs the body of `model` with its
 * parameters taken from the words. The body gets a function of its own if `body_name` is not NULL. */
void frame_define(UnitLowering *unit, Node *model, Node *extra, const char *name, const char *body_name);

/* Adds the unit's own function as one that has the runtime run the function `rest` on a larger stack. */
void frame_define_relocation(UnitLowering *unit, const char *rest);

/* Whether the script's vectors are so wide that registers spilled for them could fill the caller's stack. */
bool needs_large_stack(Context *context, Node *function);

/* Whether nothing else that a lowered function reaches overlaps what this parameter points to. */
bool frame_is_distinct(const Node *function, const Node *parameter);

/* Takes one of the unit's finished functions. Its smallest buffers stay on the stack; the others are allocated and
 * released through the frame. */
Node *lower_storage(const UnitLowering *unit, Node *function, const Lowering *lowering);

/* Gives the function a status for its result, and calls other units through their slots. */
Node *lower_calls(const UnitLowering *unit, Node *function);

/* Makes a task of each outermost parallel loop. */
Node *lower_parallel_loops(UnitLowering *unit, Node *function);

/* A failed ASSERT returns what the frame's `fail` gives. An IF's condition may then be a vector, of which all lanes
 * must hold. */
Node *lower_assertions(const UnitLowering *unit, Node *function);

#endif
