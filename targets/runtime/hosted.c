/* What the runtime keeps between calls where there is a system, and gives back when the library is unloaded. Nothing
 * here waits for a lock, since `fork` may have left one held for ever. */
#include "targets/runtime/system.h"

#if TENON_HOSTED

/* Not thread-local storage, which in a loaded library aborts the process when memory runs out. */
typedef struct TenonError {
    struct TenonError *next;
    uintptr_t thread;
    char message[TENON_MESSAGE_BYTES];
} TenonError;

typedef struct TenonMapping {
    struct TenonMapping *next;
    const TenonLibrary *library;
    char *data;
} TenonMapping;

static _Atomic(TenonError *) tenon_errors;
static _Atomic(TenonMapping *) tenon_mappings;
static atomic_bool tenon_lost_error;
static atomic_int tenon_calls;

static TenonError *tenon_own_error(void) {
    TenonError *error = atomic_load(&tenon_errors);
    while (error && error->thread != tenon_thread_id())
        error = error->next;
    return error;
}

TENON_INTERNAL void tenon_keep_error(const char *message) {
    TenonError *error = tenon_own_error();
    if (!error && (error = __builtin_malloc(sizeof *error))) {
        error->thread = tenon_thread_id();
        error->next = atomic_load(&tenon_errors);
        while (!atomic_compare_exchange_weak(&tenon_errors, &error->next, error))
            tenon_pause();
    }
    if (error)
        tenon_write(&(TenonText){.data = error->message, .capacity = sizeof error->message}, "%s", message);
    else
        atomic_store(&tenon_lost_error, true);
}

TENON_INTERNAL const char *tenon_last_error(void) {
    const TenonError *error = tenon_own_error();
    return error ? error->message : atomic_load(&tenon_lost_error) ? "out of memory" : "";
}

TENON_INTERNAL void tenon_spell_float(char text[TENON_FLOAT_BYTES], double number, int digits) {
    char digits_alone[TENON_FLOAT_BYTES - sizeof ".0"];
    tenon_print_float(digits_alone, sizeof digits_alone, number, digits);
    bool looks_whole = true;
    for (const char *at = digits_alone; *at; at++)
        looks_whole &= *at == '-' || (*at >= '0' && *at <= '9');
    tenon_write(&(TenonText){.data = text, .capacity = TENON_FLOAT_BYTES}, looks_whole ? "%s.0" : "%s", digits_alone);
}

static char *tenon_map_own_weights(const TenonLibrary *library, const char **why) {
    char *data = tenon_map_file(library, why);
    if (!data || tenon_are_weights_of(library, data))
        return data;
    *why = TENON_WRONG_WEIGHTS;
    tenon_unmap_file(data, (size_t)library->weights_bytes);
    return NULL;
}

TENON_INTERNAL const char *tenon_map_weights(const TenonLibrary *library, const char **why) {
    for (const TenonMapping *known = atomic_load(&tenon_mappings); known; known = known->next)
        if (known->library == library)
            return known->data;
    TenonMapping *mapping = __builtin_malloc(sizeof *mapping);
    *why = NULL;
    if (!mapping || !(mapping->data = tenon_map_own_weights(library, why))) {
        __builtin_free(mapping);
        return NULL;
    }
    tenon_advise_weights(library, mapping->data);
    mapping->library = library;
    mapping->next = atomic_load(&tenon_mappings);
    while (!atomic_compare_exchange_weak(&tenon_mappings, &mapping->next, mapping))
        tenon_pause();
    return mapping->data;
}

TENON_INTERNAL void tenon_count_call(int change) {
    atomic_fetch_add(&tenon_calls, change);
}

__attribute__((destructor)) static void tenon_unload(void) {
    if (atomic_load(&tenon_calls))
        return;
    tenon_destroy_shared_pool();
    tenon_cache_clear();
    for (TenonError *error = atomic_exchange(&tenon_errors, NULL), *next; error; error = next) {
        next = error->next;
        __builtin_free(error);
    }
    for (TenonMapping *mapping = atomic_exchange(&tenon_mappings, NULL), *next; mapping; mapping = next) {
        next = mapping->next;
        tenon_unmap_file(mapping->data, (size_t)mapping->library->weights_bytes);
        __builtin_free(mapping);
    }
}

#endif
