/* Runs of statements under construction, in either dialect. */
#include "core/script/reader.h"

void body_open(Reader *reader, Body *body, BodyRole role) {
    Body *outer = reader->place.body;
    *body = (Body){.outer = outer, .role = role, .in_loop = outer && outer->in_loop};
    reader->place.body = body;
    scope_open(reader, reader->place.scope);
}

void body_close(Reader *reader) {
    Body *body = reader->place.body;
    LIST_FOR_EACH (size, &body->bound)
        (*size)->bound = false;
    for (size_t i = body->launches.count; i > 0; i--)
        body->launches.items[i - 1].thread->variable = body->launches.items[i - 1].outer_variable;
    reader->place.body = body->outer;
    scope_close(reader);
}

Body *body_require(Reader *reader, Dialect dialect, const char *what) {
    if (!reader->place.body || reader->place.function->dialect != dialect)
        CONTEXT_FAIL(reader->context, "%s must stand in the body of a %s", what,
                     dialect == DIALECT_TIR ? "PrimFunc" : "Relax function");
    return reader->place.body;
}

void body_emit(Reader *reader, Node *statement) {
    if (!reader->place.body)
        CONTEXT_FAIL(reader->context, "this must stand in the body of a function");
    reader_spend(reader, 1);
    NODE_FOR_EACH (operand, statement)
        size_check_uses(reader, *operand);
    if (reader->place.function->builder)
        relax_emit(reader->place.function->builder, statement);
    else
        LIST_PUSH(reader->context->arena, &reader->place.body->statements, statement);
}
