/* Source positions and errors. An error that stops the work jumps back to the nearest `diagnostics_protect`, so
 * ordinary code has no checks; whatever must be released on the way belongs to an arena (see `arena_defer`). */
#ifndef TENON_CORE_SUPPORT_DIAGNOSTICS_H
#define TENON_CORE_SUPPORT_DIAGNOSTICS_H

#include "core/support/list.h"
#include "core/support/text.h"

#include <setjmp.h>
#include <stdbool.h>
#include <stdint.h>

/* A byte of some source file: that file's `start` plus an offset. */
typedef uint32_t Location;
enum { NO_LOCATION = 0 };

typedef struct {
    const char *path;
    Bytes text;
    Location start;
    bool is_listing;
    LIST(uint32_t) line_offsets; /* Filled on first use. */
} Source;

/* Lines and columns count from 1, columns in characters. `path` is NULL for an unknown location. */
typedef struct {
    const char *path;
    uint32_t line, column;
    Bytes line_text;
    bool is_listed; /* Then the line's text says what the place is. */
} Position;

/* Messages collect in `messages`; the owner prints them. */
typedef struct {
    Arena *arena;
    LIST(Source) sources;
    Strings files_read; /* By `file_read` and `file_map`, so that no output takes the place of one. */
    Text messages;
    int error_count;
    Location last_error; /* Where the latest one is. */
    jmp_buf *recovery;
} Diagnostics;

Diagnostics *diagnostics_create(Arena *arena);

/* Registers a file's text, which must outlive the diagnostics, and returns the location of its first byte. */
Location diagnostics_add_source(Diagnostics *diagnostics, const char *path, Bytes text);

/* The same for a file that is not text, with a line that describes each of its parts. A message quotes that line. */
Location diagnostics_add_listing(Diagnostics *diagnostics, const char *path, Bytes text);

Position diagnostics_position(Diagnostics *diagnostics, Location location);

/* The place in a few words, without its folder: "model.py:12", or "model.onnx: node 'stem' (Conv)". "" if it is
 * unknown. */
const char *position_text(Arena *arena, Position position);

/* Each writes `file:line:column: KIND: ...` with the line and a caret, or `tenon: KIND: ...` for NO_LOCATION. The
 * message is made printable, so it is one line whatever names it holds. */
void diagnostics_error(Diagnostics *diagnostics, Location location, const char *format, ...) PRINTF_LIKE(3);
void diagnostics_note(Diagnostics *diagnostics, Location location, const char *format, ...) PRINTF_LIKE(3);

/* Reports an error and stops the work. */
_Noreturn void diagnostics_fail(Diagnostics *diagnostics, Location location, const char *format, ...) PRINTF_LIKE(3);

/* The same, and then what another program has printed, as it is. */
_Noreturn void diagnostics_fail_quoting(Diagnostics *diagnostics, Location location, const char *output,
                                        const char *format, ...) PRINTF_LIKE(4);

/* Stops the work after errors that have been reported. */
_Noreturn void diagnostics_stop(Diagnostics *diagnostics);

/* Runs `work(state)`. True if it reported no error. */
bool diagnostics_protect(Diagnostics *diagnostics, void (*work)(void *state), void *state);

/* The same, but the errors of work that fails are forgotten. */
bool diagnostics_try(Diagnostics *diagnostics, void (*work)(void *state), void *state);

#endif
