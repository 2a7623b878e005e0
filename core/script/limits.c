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

struct Complaint {
    LIST(Complaint *) causes; /* Earlier ones that the work ran into. */
    const char *messages;
    int count; /* Of the errors in them. */
    Location last_error;
    bool is_reported;
};

Complaint *reader_try(Reader *reader, void (*work)(Reader *reader, void *state), void *state) {
    Diagnostics *diagnostics = reader->context->diagnostics;
    Complaint complaint = {0}, *outer = reader->complaint;
    size_t size = diagnostics->messages.size;
    int errors = diagnostics->error_count;
    reader->complaint = &complaint;
    bool finished = reader_attempt(reader, work, state);
    reader->complaint = outer;
    if (finished && diagnostics->error_count == errors)
        return NULL;
    complaint.messages = text_format(reader->context->arena, "%s", text_string(&diagnostics->messages) + size);
    complaint.count = diagnostics->error_count - errors - (int)complaint.causes.count;
    complaint.last_error = diagnostics->last_error;
    text_truncate(&diagnostics->messages, size);
    diagnostics->error_count = errors;
    return arena_copy(reader->context->arena, &complaint, sizeof complaint);
}

static void print_complaint(Reader *reader, const Complaint *complaint) {
    Diagnostics *diagnostics = reader->context->diagnostics;
    int reported = diagnostics->error_count - reader->earlier_errors;
    if (reported && reported + complaint->count > MAXIMUM_ERRORS)
        return;
    text_append(&diagnostics->messages, complaint->messages);
    diagnostics->error_count += complaint->count;
    diagnostics->last_error = complaint->count ? complaint->last_error : diagnostics->last_error;
}

/* Causes come first. Their chain is as long as the file, so this does not recurse. */
static void print_with_causes(Reader *reader, Complaint *complaint) {
    LIST(Complaint *) pending = {0};
    LIST_PUSH(reader->context->arena, &pending, complaint);
    while (pending.count) {
        Complaint *top = pending.items[pending.count - 1];
        if (top->causes.count) {
            top->causes.count--;
            LIST_PUSH(reader->context->arena, &pending, *top->causes.items++);
            continue;
        }
        if (!top->is_reported)
            print_complaint(reader, top);
        top->is_reported = true;
        pending.count--;
    }
}

void reader_report(Reader *reader, Complaint *complaint) {
    if (!reader->complaint) {
        print_with_causes(reader, complaint);
        return;
    }
    LIST_PUSH(reader->context->arena, &reader->complaint->causes, complaint);
    reader->context->diagnostics->error_count++;
}

void reader_complain(Reader *reader, Complaint *complaint) {
    if (complaint)
        reader_report(reader, complaint);
    reader_stop(reader);
}

void reader_stop(Reader *reader) {
    diagnostics_stop(reader->context->diagnostics);
}

void reader_carry_on(Reader *reader) {
    if (reader->context->diagnostics->error_count - reader->earlier_errors >= MAXIMUM_ERRORS || reader->steps_left < 0)
        reader_stop(reader);
}

void reader_spend(Reader *reader, size_t steps) {
    int64_t wanted = (int64_t)(steps < INT32_MAX ? steps : INT32_MAX);
    if (wanted > reader->steps_left) {
        bool is_last = reader->steps_left >= reader->steps_in_all;
        reader->steps_left = -1;
        CONTEXT_FAIL(reader->context, "expanding macros, loops and lists takes more than %d steps",
                     is_last ? MAXIMUM_STEPS_IN_ALL : MAXIMUM_EXPANSION_STEPS);
    }
    reader->steps_left -= wanted;
    reader->steps_in_all -= wanted;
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
