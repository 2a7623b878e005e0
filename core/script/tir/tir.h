/* The TIR dialect: scalar expressions, which Relax uses too, and PrimFuncs. */
#ifndef TENON_CORE_SCRIPT_TIR_TIR_H
#define TENON_CORE_SCRIPT_TIR_TIR_H

#include "core/script/reader.h"

/* scalar.c. "Scalar" includes vectors here. A bare integer is an int32 if it fits, and a bare float a float32. */

bool node_is_scalar(const Node *node);
DataType promoted_dtype(DataType a, DataType b);
Node *as_scalar(Reader *reader, Object object);
Node *as_index(Reader *reader, Object object);     /* An integer with one lane. */
Node *as_condition(Reader *reader, Object object); /* A bool with one lane. */
Node *as_typed(Reader *reader, Object object, DataType dtype);
int as_lanes(Reader *reader, Object object);

/* A Python number in a dtype that can hold it. */
Node *scalar_literal(Reader *reader, Object number, DataType dtype);

/* The least or the greatest finite value, for NODE_MINIMUM or NODE_MAXIMUM. */
Node *scalar_limit(Reader *reader, DataType dtype, NodeKind end);

/* Gives the objects one dtype. */
void scalar_unify(Reader *reader, const Object *objects, size_t count, Node **nodes);
Node *scalar_binary(Reader *reader, NodeKind kind, Object a, Object b);
Node *scalar_operate(Reader *reader, TokenKind token, Object a, Object b);
Node *scalar_unary(Reader *reader, TokenKind token, Object operand);
Node *scalar_choice(Reader *reader, NodeKind kind, Object condition, Object then, Object otherwise);
Node *scalar_intrinsic(Reader *reader, Intrinsic intrinsic, const Object *arguments);

/* expression.c */

Object scalar_construct(ScriptCall *call); /* `T.int32(...)` and its like. */

/* call.c */

/* The builtin for an intrinsic or an opaque call of that name, or `{0}`. */
Builtin tir_find_call(Path *path);

/* Whether the file registers an intrinsic of that name. If so, the path becomes a builtin. */
bool tir_declares_intrinsic(Reader *reader, Path *path);
Object registered_operation(Reader *reader, Object name); /* Anything but a string is returned as it is. */
Node *tir_call(Reader *reader, Object callee, Object arguments);

/* buffer.c */

Node *storage_scope(Context *context, const char *scope); /* As the IR holds it: NULL for "global". */
void buffer_allocate(Reader *reader, Node *buffer);       /* Or declares it, if it has data. */

/* A parameter's buffer gives values to the sizes that stand alone in it. */
void buffer_bind_parameter(Reader *reader, Node *buffer);
Object tir_local(Reader *reader, const char *name, DataType dtype, const char *scope); /* A mutable scalar. */

/* access.c */

Node *range_between(Reader *reader, Object start, Object stop);
Object buffer_attribute(Reader *reader, Node *buffer, const char *name); /* ABSENT if it has none. */
Node *buffer_subscript(Reader *reader, Object buffer, Object index);     /* A LOAD, or a REGION if there are slices. */
Node *buffer_load_region(Reader *reader, Object region);
Node *as_region(Reader *reader, Object object);
void buffer_store(Reader *reader, Object place, Object value);

/* `T.Buffer[...]`, `T.let[...]` and the like. */
Object subscript_annotation(Reader *reader, Object path, Object index);

/* block.c */

typedef struct Block {
    const char *name;
    Location location;
    NodeList iterators, allocations, matches;
    Node *where, *reads, *writes, *attributes, *init;
    size_t head_end; /* How many statements came before the last part of its head. */
} Block;

/* The block whose head the call adds to. */
Block *block_at_hand(ScriptCall *call);
Node *block_finish(Reader *reader, Body *body, Node *statements);

/* statement.c */

void tir_execute(Reader *reader, const Syntax *statement);

/* The body's statements as one. A FOR or an ATTRIBUTE that has no body yet takes all that follows it. */
Node *tir_gather(Reader *reader, const Body *body);
void tir_return(Reader *reader, Object value);
void tir_jump(Reader *reader, NodeKind kind);
void tir_assert(Reader *reader, Object condition, Object message);
void tir_evaluate(Reader *reader, Object value);

/* local.c */

void tir_assign(Reader *reader, const Syntax *statement);

/* A Binder that only gives a name to new variables and buffers. */
Object tir_name(Reader *reader, const Syntax *name, Object value);

/* Binds a new variable to the value. The type may be NULL. */
Node *tir_bind(Reader *reader, const char *name, Node *type, Object value);

/* older.c: assigning again, in a function with the spellings from before 2026 */

void older_note_local(Reader *reader, const Syntax *name, Object local);
void older_note_read(Reader *reader, Object value, Location location);

/* Whether assigning to the name of a local, or of a buffer of one element, makes a new variable instead of a store. */
bool older_makes_variable(Reader *reader, const Syntax *name, Object existing);

/* frame.c */

Object tir_range(ScriptCall *call);

/* prim_func.c */

Node *as_scalar_type(Reader *reader, Object annotation); /* A PRIM_TYPE or a POINTER_TYPE. */
void tir_declare(Reader *reader, Function *function);
Node *tir_define(Reader *reader, Function *function);

#endif
