/* Why compiled code can fail a call. */
#ifndef TENON_CORE_IR_FAILURE_H
#define TENON_CORE_IR_FAILURE_H

#define FAILURES(X)                                \
    X(INDEX, "an index is out of range")           \
    X(DIVISION, "an integer is divided by zero")   \
    X(STRIDE, "a slice has a stride of zero")      \
    X(EMPTY, "an empty axis has no extreme value") \
    X(MEMORY, "out of memory")

#define X(failure, message) FAILURE_##failure,
typedef enum { FAILURES(X) FAILURE_COUNT } Failure;
#undef X

static inline const char *failure_message(Failure failure) {
#define X(failure, message) message,
    static const char *const MESSAGES[] = {FAILURES(X)};
#undef X
    return MESSAGES[failure];
}

#endif
