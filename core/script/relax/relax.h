/* The Relax dialect. */
#ifndef TENON_CORE_SCRIPT_RELAX_RELAX_H
#define TENON_CORE_SCRIPT_RELAX_RELAX_H

#include "core/operators/operator.h"
#include "core/script/reader.h"

/* annotation.c */

Node *as_type(Reader *reader, Object annotation);
Node *as_size(Reader *reader, Object object); /* An int64, simplified. */

/* Tuples of tuples can double at each step, and whatever handles a type must go through all of it. */
void reader_spend_on_type(Reader *reader, const Node *type);

/* `.shape`, `.dtype` and the like of a value or a type; ABSENT if there is no such thing. */
Object type_attribute(Reader *reader, Node *node, const char *name);

/* device.c */

Node *as_device(Reader *reader, Object device); /* A STRING, as a type names it. */

/* value.c */

bool relax_is_value(Object object);     /* But not a scalar. */
bool relax_is_primitive(Object object); /* A node that is a scalar, a string or a dtype. */
Node *as_atom(Reader *reader, Object object);
Node *as_value(Reader *reader, Object object); /* The same, or what can only be bound. */

/* A call, a field or a match_cast is bound to a new variable. Any other object stays as it is. */
Object relax_settle(Reader *reader, Object object);
Object relax_operate(Reader *reader, TokenKind token, const Object *operands, size_t count);
Object relax_field(Reader *reader, Object tuple, Object index);

/* call.c */

bool relax_is_null(const Node *value); /* `R.null_value()` */
Object relax_call_operator(ScriptCall *call);
Node *relax_call(Reader *reader, Object callee, Object arguments);

/* binding.c. A NULL name is made up. */

Node *bind_value(Reader *reader, const char *name, Node *value);
Node *bind_match(Reader *reader, const char *name, Node *value, Node *type);
void relax_execute(Reader *reader, const Syntax *statement);

/* Why a name that the function did bind cannot be used here, or NULL. */
const char *relax_why_hidden(Reader *reader, const char *name);

/* replaced.c */

/* Binds what --replace puts in the place of a value, and returns the variable; or NULL. */
Node *relax_bind_replaced(Reader *reader, const char *name, Node *value);

/* Remembers the call that a value comes from, in case it is an abbreviation. */
void relax_note_spelling(Reader *reader, Node *value, const Operator *row, const Argument *given, size_t count);

/* relax_function.c */

void relax_declare(Reader *reader, Function *function);
Node *relax_define(Reader *reader, Function *function);

#endif
