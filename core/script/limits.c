/* How the reader stays within its limits on work and depth, and goes on after an error. */
#include "core/script/reader.h"

typedef struct {
    Reader *reader;
    void (*work)(Reader *reader, void *state);
    void *state;
    bool finished;
} Attempt;

static void run_attempt(void *state) {
    Attempt *attempt = state;
    attempt->work(attempt->reader, attempt->state);
    attempt->finished = true;
}

bool reader_attempt(Reader *reader, void (*work)(Reader *reader, void *state), void *state) {
    Place place = reader->place;
    Context *context = reader->context;
    Location location = context->location;
    Attempt attempt = {reader, work, state, false};
    diagnostics_protect(context->diagnostics, run_attempt, &attempt);
    reader->place = place;
    context->location = location;
    return attempt.finished;
}

void reader_stop(Reader *reader) {
    diagnostics_stop(reader->context->diagnostics);
}

void reader_carry_on(Reader *reader) {
    if (reader->context->diagnostics->error_count - reader->earlier_errors >= MAXIMUM_ERRORS || reader->steps_left < 0)
        reader_stop(reader);
}

void reader_spend(Reader *reader, size_t steps) {
    reader->steps_left -= (int64_t)(steps < INT32_MAX ? steps : INT32_MAX);
    if (reader->steps_left < 0)
        CONTEXT_FAIL(reader->context, "expanding macros, loops and lists takes more than %d steps",
                     MAXIMUM_EXPANSION_STEPS);
}

void reader_spend_on_tree(Reader *reader, const Node *node) {
    enum { SHALLOW = 8, STEPS_PER_NODE = 4 };
    if (!node || node->depth < SHALLOW || !node_kind_is_shared(node->kind) || node_is_type(node))
        return;
    reader_spend(reader, STEPS_PER_NODE);
    NODE_FOR_EACH (operand, node)
        reader_spend_on_tree(reader, *operand);
}

void reader_descend(Reader *reader) {
    if (++reader->place.depth > MAXIMUM_EVALUATION_DEPTH)
        CONTEXT_FAIL(reader->context, "this is nested more than %d levels deep", MAXIMUM_EVALUATION_DEPTH);
}

void reader_enter_call(Reader *reader) {
    if (++reader->place.calls > MAXIMUM_CALL_DEPTH)
        CONTEXT_FAIL(reader->context, "macros, Python functions and constants are nested more than %d deep",
                     MAXIMUM_CALL_DEPTH);
}
