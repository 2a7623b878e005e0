/* The system, where there is none: no heap, no threads and no files. Memory comes from the caller's context. */
#include "targets/runtime/runtime.h"

#if !TENON_HOSTED

static char tenon_error[TENON_MESSAGE_BYTES];

TENON_INTERNAL TenonBlock *tenon_cache_take(size_t bytes) {
    (void)bytes;
    return NULL;
}

TENON_INTERNAL void tenon_cache_give(TenonBlock *block) {
    (void)block;
}

TENON_INTERNAL void tenon_cache_clear(void) {
}

TENON_INTERNAL void tenon_keep_error(const char *message) {
    tenon_write(&(TenonText){.data = tenon_error, .capacity = sizeof tenon_error}, "%s", message);
}

TENON_INTERNAL const char *tenon_last_error(void) {
    return tenon_error;
}

TENON_INTERNAL void tenon_output(const char *text, size_t size) {
    (void)text, (void)size;
}

TENON_INTERNAL void tenon_spell_float(char text[TENON_FLOAT_BYTES], double number, int digits) {
    (void)number, (void)digits;
    tenon_write(&(TenonText){.data = text, .capacity = TENON_FLOAT_BYTES}, "<float>");
}

TENON_INTERNAL double tenon_seconds(void) {
    return 0;
}

TENON_INTERNAL void tenon_advise_pages(const void *memory, size_t bytes, bool are_huge) {
    (void)memory, (void)bytes, (void)are_huge;
}

TENON_INTERNAL const char *tenon_map_weights(const TenonLibrary *library, const char **why) {
    (void)library;
    *why = "there are no files";
    return NULL;
}

TENON_INTERNAL void tenon_count_call(int change) {
    (void)change;
}

TENON_INTERNAL void tenon_share(TenonContext *context, TenonFrame *frame, TenonTask *task, const TenonWord *closure,
                                int64_t count) {
    (void)context;
    task(frame, closure, 0, count);
}

TENON_INTERNAL void tenon_destroy_context(TenonContext *context) {
    (void)context;
}

#endif
