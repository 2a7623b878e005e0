/* The runtime: what is linked into every library. Its files are joined into one source (see build.cmake), where all
 * functions are static. That source is also the start of emitted C, so every name in it begins with `tenon`.
 *
 * For Linux it is compiled once, where Tenon is built, and then linked against any glibc from 2.17 on, or musl. So it
 * may call only functions that have the same name in all of those; tests/integration/test_portability.py lists them.
 *
 * Compiled freestanding, or with TENON_FREESTANDING defined, it uses no heap, threads or files. */
#ifndef TENON_TARGETS_RUNTIME_RUNTIME_H
#define TENON_TARGETS_RUNTIME_RUNTIME_H

#include "targets/runtime/accelerator.h"

#include <stdarg.h>
#include <stdatomic.h>

#ifndef TENON_INTERNAL
#define TENON_INTERNAL
#endif

#if __STDC_HOSTED__ && !defined(TENON_FREESTANDING)
#define TENON_HOSTED 1
#else
#define TENON_HOSTED 0
#endif

/* Only ELF lets a library refer weakly to what the program may have. */
#if TENON_HOSTED && defined(__ELF__)
#define TENON_FFI 1
#else
#define TENON_FFI 0
#endif

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "This library's weights and code are for little-endian machines."
#endif

enum { TENON_HUGE_PAGE = 2 << 20, TENON_FLOAT_BYTES = 32 /* Room to spell one. */ };

/* Declares an array of `count` words: on the stack if they are at most `most`, and else NULL. */
#define TENON_STACK_ARRAY(name, count, most)                        \
    TenonWord name##_on_stack[(count) <= (most) ? (count) + 1 : 1]; \
    TenonWord *name = (count) <= (most) ? name##_on_stack : NULL

/* A tensor, a shape or a scalar: core/host/steps.h. */
typedef struct {
    int32_t kind, dtype, rank;
    TenonWord data;
    const int64_t *sizes;
    const int64_t *strides; /* Only in a caller's tensor, and NULL if it is compact. */
} TenonValue;

/* DLPack's DLManagedTensor. */
typedef struct TenonManagedTensor {
    TenonTensor tensor;
    void *owner;
    void (*deleter)(struct TenonManagedTensor *managed);
} TenonManagedTensor;

/* The record of one allocation. On the CPU, the data follows it. */
typedef struct TenonBlock {
    int64_t shape[TENON_MAXIMUM_RANK]; /* A result's. It is first, so that a result leads back to its block. */
    struct TenonBlock *next;
    void *data;
    int64_t bytes;
    int32_t depth;       /* Of the function that owns it. */
    TenonTensor *result; /* The caller's, once it is one. */

    /* Where it came from: the caller's allocator, or else this class of the cache. */
    void (*release)(void *user, void *memory);
    void *user;
    int32_t size_class, device_id;
    const TenonAccelerator *accelerator;
    TenonManagedTensor managed; /* For a result that goes to Python. */
} TenonBlock;

/* What a call that only measures is to find out. */
typedef struct {
    const TenonExport *exported;
    int64_t workspace, *shape;
} TenonMeasures;

typedef struct {
    uintptr_t low, high;
} TenonRange;

typedef uint32_t TenonFloatMode; /* The processor's control register. */

/* One call from outside. Tasks reach it from other threads while `is_parallel` is set, and then take the lock. */
typedef struct {
    TenonSession session;
    const TenonVariant *variant;
    TenonContext *context; /* Never NULL. */
    TenonTiming *timings;
    int64_t most_tasks; /* Of the parallel loops of the step that is being timed. */
    TenonMeasures *measures;
    TenonBlock *blocks;  /* All that it has allocated, the newest first, but for these: */
    TenonBlock *results; /* The caller's, unless the call fails. */
    int32_t status;      /* Of its first failure. */
    TenonFloatMode callers_mode;
    bool is_parallel;
    bool is_starved; /* An allocation that it needed has failed. */
    atomic_flag lock;
    char message[TENON_MESSAGE_BYTES];
} TenonCall;

/* A running Relax function. Each kernel that it starts gets its head as a frame. A task on another thread, and a
 * unit that a kernel calls, get frames of their own. */
typedef struct TenonActivation {
    TenonSessionFrame head;
    TenonCall *call;
    const TenonFunction *function;
    const TenonStep *step;
    int32_t depth;
    TenonWord *locals, *operands;
    void *workspace;     /* If it has allocated one. */
    char *lent_scratch;  /* For the further threads of the caller's own pool; NULL until they have some. */
    void *owned_scratch; /* The same, if it has allocated that. */

    /* Results go to the outside caller's pointers, or to the calling function's specs. */
    const TenonWord *results;
    struct TenonActivation *caller;
    const TenonSpec *result_specs;
} TenonActivation;

typedef struct TenonPool TenonPool;

/* Text that is cut short where its buffer ends, unless it has a way to drain. */
typedef struct {
    char *data;
    size_t size, capacity;
    void (*drain)(const char *text, size_t size);
} TenonText;

static inline void *tenon_address(TenonWord word) {
    return (void *)(uintptr_t)word.integer;
}

static inline TenonWord tenon_word(const void *address) {
    return (TenonWord){.integer = (int64_t)(uintptr_t)address};
}

/* The parts of a packed dtype. */
static inline int32_t tenon_code(int32_t dtype) {
    return dtype & 0xFF;
}

static inline int32_t tenon_bits(int32_t dtype) {
    return dtype >> 8 & 0xFF;
}

static inline int32_t tenon_lanes(int32_t dtype) {
    return (int32_t)((uint32_t)dtype >> 16);
}

static inline int64_t tenon_element_bytes(int32_t dtype) {
    return ((int64_t)tenon_bits(dtype) * tenon_lanes(dtype) + 7) / 8;
}

static inline bool tenon_is_float(int32_t dtype) {
    return tenon_code(dtype) == TENON_FLOAT || tenon_code(dtype) == TENON_BFLOAT;
}

/* How many values a caller passes: the parameters, then the results. */
static inline int32_t tenon_passed_count(const TenonFunction *function) {
    return function->parameter_count + function->result_count;
}

/* The outside caller's tensor for a parameter. */
static inline const TenonTensor *tenon_passed_tensor(const TenonActivation *active, int32_t parameter) {
    return active->results[parameter - active->function->parameter_count].pointer;
}

static inline const TenonSpec *tenon_result_spec(const TenonFunction *function, int64_t result) {
    return &function->specs[function->parameter_count + result];
}

static inline void tenon_pause(void) {
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

/* hosted.c, cache.c and the system's own file (system.h); or bare.c */

/* At least `bytes`, of which the block's record is the start; NULL if there is no memory. */
TENON_INTERNAL TenonBlock *tenon_cache_take(size_t bytes);
TENON_INTERNAL void tenon_cache_give(TenonBlock *block);
TENON_INTERNAL void tenon_cache_clear(void);

TENON_INTERNAL void tenon_keep_error(const char *message);
TENON_INTERNAL const char *tenon_last_error(void);
TENON_INTERNAL void tenon_output(const char *text, size_t size);
TENON_INTERNAL void tenon_spell_float(char text[TENON_FLOAT_BYTES], double number, int digits);
TENON_INTERNAL double tenon_seconds(void);
TENON_INTERNAL void tenon_advise_pages(const void *memory, size_t bytes, bool are_huge); /* A hint. */

/* A block of weights ends with its hash. */
static inline bool tenon_are_weights_of(const TenonLibrary *library, const char *block) {
    const uint64_t *hash = (const uint64_t *)(block + library->weights_bytes - sizeof library->weights_hash);
    return hash[0] == library->weights_hash[0] && hash[1] == library->weights_hash[1];
}

/* The library's file of weights, mapped until it is unloaded; or NULL, with the reason in `why`, which is NULL
 * for a lack of memory. */
TENON_INTERNAL const char *tenon_map_weights(const TenonLibrary *library, const char **why);

/* Counts the calls under way, so that nothing is taken from under them when the process exits. */
TENON_INTERNAL void tenon_count_call(int change);

#if TENON_HOSTED
/* The number at the start of a text, after any spaces, or 0; `text` moves past it. The base is 10 or 16. This stands
 * for `strtol`, to which the headers of glibc 2.38 give a name that other C libraries lack. */
static inline uint64_t tenon_scan_number(const char **text, unsigned base) {
    uint64_t number = 0;
    while (**text == ' ')
        ++*text;
    for (;; ++*text) {
        unsigned digit = **text >= 'a' ? (unsigned)(**text - 'a') + 10 : (unsigned)(**text - '0');
        if (digit >= base || (digit > 9 && **text < 'a'))
            return number;
        number = number > (UINT64_MAX - digit) / base ? UINT64_MAX : number * base + digit;
    }
}
#endif

/* pool.c, or bare.c */

/* Runs the iterations on the context's threads, or on the library's. The tasks record their own failures. */
TENON_INTERNAL void tenon_share(TenonContext *context, TenonFrame *frame, TenonTask *task, const TenonWord *closure,
                                int64_t count);
TENON_INTERNAL void tenon_destroy_context(TenonContext *context);
#if TENON_HOSTED
TENON_INTERNAL void tenon_destroy_shared_pool(void);
#endif

/* float_mode.c */

/* Puts the thread in the default floating-point mode, and returns the mode to give back when it leaves. */
TENON_INTERNAL TenonFloatMode tenon_enter_float_mode(void);
TENON_INTERNAL void tenon_leave_float_mode(TenonFloatMode before);

/* memory.c */

/* A block that the function owns, on the library's device unless `on_host`; NULL if there is no memory. */
TENON_INTERNAL TenonBlock *tenon_allocate(TenonActivation *active, int64_t bytes, bool on_host);

/* The same for memory that the call can do without. */
TENON_INTERNAL TenonBlock *tenon_try_allocate(TenonActivation *active, int64_t bytes, bool on_host);

/* A block on the library's device: sets `data`, or records the failure and returns its status. */
TENON_INTERNAL int32_t tenon_provide(TenonActivation *active, int64_t bytes, TenonWord *data);

/* The aligned start of the caller's workspace, if it has so many bytes from there on; or NULL. */
TENON_INTERNAL char *tenon_workspace_start(const TenonContext *context, int64_t bytes);

/* The function's own block with that data, or NULL. */
TENON_INTERNAL TenonBlock *tenon_find_block(const TenonActivation *active, const void *data);
TENON_INTERNAL void tenon_release(TenonActivation *active, const void *data);
TENON_INTERNAL void tenon_make_result(TenonActivation *active, TenonBlock *block, TenonTensor *result);
TENON_INTERNAL void tenon_settle_blocks(TenonCall *call); /* Frees all but the results of a call that succeeded. */
TENON_INTERNAL void tenon_release_result(TenonTensor *result);
TENON_INTERNAL int32_t tenon_copy(TenonActivation *active, void *destination, const void *source, int64_t bytes);
TENON_INTERNAL int32_t tenon_upload(TenonActivation *active, void *destination, const void *host, int64_t bytes);
TENON_INTERNAL int32_t tenon_copy_rows(TenonActivation *active, void *destination, const void *source,
                                       const TenonRows *rows);
TENON_INTERNAL int32_t tenon_read(TenonActivation *active, void *host, const void *source, int64_t bytes);
TENON_INTERNAL void tenon_lock(TenonCall *call);
TENON_INTERNAL void tenon_unlock(TenonCall *call);

/* message.c */

/* Knows %s, %d for an int64_t, %t for an int32_t dtype and %v for the sizes of a TenonValue pointer. */
TENON_INTERNAL void tenon_write(TenonText *text, const char *format, ...);
TENON_INTERNAL void tenon_write_list(TenonText *text, const char *format, va_list arguments);

/* Ends a text that has filled its buffer with dots, and not inside a character, which Python could not decode. */
TENON_INTERNAL void tenon_mark_cut(TenonText *text);

/* Writes a step's text, with its values from `operands`. */
TENON_INTERNAL void tenon_write_step(TenonActivation *active, TenonText *text, const TenonWord *operands,
                                     const TenonWord *end);

/* Records the call's first failure, after the function's name and the step's line, and returns the status. */
TENON_INTERNAL int32_t tenon_fail(const TenonActivation *active, int32_t status, const char *format, ...);
TENON_INTERNAL int32_t tenon_fail_at(const TenonActivation *active, TenonPlace place, int32_t status,
                                     const char *reason);
TENON_INTERNAL int32_t tenon_fail_memory(const TenonActivation *active, int64_t bytes);
TENON_INTERNAL int32_t tenon_relay(const TenonActivation *active, int32_t status); /* Of an accelerator's hook. */

/* values.c */

TENON_INTERNAL TenonValue tenon_next_value(const TenonWord **operands);

/* Both are negative if they overflow. A shape's bytes are those of its vector. */
TENON_INTERNAL int64_t tenon_value_count(const TenonValue *value);
TENON_INTERNAL int64_t tenon_value_bytes(const TenonValue *value);

TENON_INTERNAL TenonWord tenon_element(int32_t dtype, const void *host, int64_t index);
TENON_INTERNAL int32_t tenon_pack_dtype(TenonDataType dtype);

/* `tenon_match` fails with the status unless the value matches, `tenon_store` puts it in the spec's locals, and
 * `tenon_set` does both. That copies a weight if the spec is written. */
TENON_INTERNAL void tenon_store(TenonActivation *active, const TenonSpec *spec, const TenonValue *value);
TENON_INTERNAL int32_t tenon_match(const TenonActivation *active, int32_t status, const TenonSpec *spec,
                                   const TenonValue *value);
TENON_INTERNAL int32_t tenon_set(TenonActivation *active, int32_t status, const TenonSpec *spec,
                                 const TenonValue *value);

/* Check a caller's tensor against a spec. The first gives it as a tensor, the second as the spec's kind. It
 * may have strides if `may_stride`. */
TENON_INTERNAL int32_t tenon_accept_tensor(const TenonActivation *active, int32_t status, const TenonSpec *spec,
                                           const TenonTensor *tensor, bool may_stride, TenonValue *value);
TENON_INTERNAL int32_t tenon_accept(const TenonActivation *active, int32_t status, const TenonSpec *spec,
                                    const TenonTensor *tensor, bool may_stride, TenonValue *value);

/* The other way. `shape` has room for the tensor's sizes. */
TENON_INTERNAL TenonTensor tenon_describe(const TenonCall *call, const TenonValue *value, int64_t *shape);

TENON_INTERNAL TenonValue tenon_tensor_value(const TenonTensor *tensor); /* Unchecked, and without its strides. */

/* strides.c */

/* Gives the tensor the strides, unless they are compact. False unless its rows at least are. */
TENON_INTERNAL bool tenon_take_strides(TenonValue *tensor, const int64_t *strides);
TENON_INTERNAL int64_t tenon_span(const TenonValue *tensor); /* From its first byte past its last; -1 if unfit. */
TENON_INTERNAL int32_t tenon_copy_strided(TenonActivation *active, const TenonValue *target, const TenonValue *source);
TENON_INTERNAL int32_t tenon_gather_rows(TenonActivation *active, TenonValue *tensor);
TENON_INTERNAL int32_t tenon_extend(TenonActivation *active, const TenonSpec *spec, const TenonWord *operands);

/* results.c */

TENON_INTERNAL bool tenon_is_supplied(const TenonTensor *result);

/* The caller's tensor for a result, which has been checked on entry; or NULL. */
TENON_INTERNAL const TenonTensor *tenon_supplied(const TenonActivation *active, int64_t result);
TENON_INTERNAL TenonValue tenon_supplied_value(const TenonTensor *supplied);

/* TENON_ACTION_CLAIM and TENON_ACTION_FINISH. */
TENON_INTERNAL int32_t tenon_claim(TenonActivation *active, int32_t local, const TenonWord *operands);
TENON_INTERNAL int32_t tenon_finish(TenonActivation *active, int32_t result, const TenonWord *operands);

/* Moves the value to a new block. */
TENON_INTERNAL int32_t tenon_own(TenonActivation *active, TenonValue *value, TenonBlock **block);

/* stack.c */

TENON_INTERNAL uintptr_t tenon_stack_limit(void); /* For a thread that enters the library here. */

/* Whether the stack pointer lies in the part of a stack that the thread may use. */
TENON_INTERNAL bool tenon_is_near_limit(const TenonThread *thread);

/* Runs a nested call, on whatever stack has room. Gives its status, or TENON_TOO_DEEP without running it. */
enum { TENON_TOO_DEEP = -2 };
typedef int32_t TenonWork(void *state);
TENON_INTERNAL int32_t tenon_run_nested(TenonThread *thread, TenonWork *work, void *state);
TENON_INTERNAL int32_t tenon_run_spacious(TenonThread *thread, TenonWork *work, void *state); /* For a large frame. */

/* frame.c */

TENON_INTERNAL void tenon_prepare_activation(TenonActivation *active, TenonCall *call, const TenonFunction *function);

#if TENON_HOSTED
/* A frame for the tasks of `parent` on another thread, which has this scratch memory. It does not read the parent. */
TENON_INTERNAL void tenon_prepare_task(TenonSessionFrame *frame, TenonFrame *parent, char *scratch, size_t bytes);
#endif

/* steps.c */

/* Runs `active->function`; `enter` first puts its arguments in its locals. */
typedef int32_t TenonEntry(TenonActivation *active, const void *arguments);
TENON_INTERNAL int32_t tenon_activate(TenonActivation *active, TenonEntry *enter, const void *arguments);
TENON_INTERNAL int64_t tenon_operand(const TenonWord *locals, const TenonOperand *operand);
TENON_INTERNAL int32_t tenon_run_step(TenonActivation *active, int32_t index);

/* arguments.c */

/* A TenonEntry that takes the words of TenonRuntime's `call`. */
TENON_INTERNAL int32_t tenon_enter_from_outside(TenonActivation *active, const void *arguments);

/* measure.c */

TENON_INTERNAL int64_t tenon_measure(const TenonExport *exported, const TenonWord *arguments);
TENON_INTERNAL int32_t tenon_measure_run(TenonActivation *active, int32_t end); /* In place of the first run. */

/* call.c */

/* Says which pages suit a library's weights, once they are mapped. */
TENON_INTERNAL void tenon_advise_weights(const TenonLibrary *library, const char *weights);

/* The end must follow the start even if that fails, and gives the call's status. */
TENON_INTERNAL int32_t tenon_start_call(TenonCall *call, TenonActivation *active, const TenonLibrary *library,
                                        int32_t function, TenonContext *context);
TENON_INTERNAL int32_t tenon_end_call(TenonCall *call);

TENON_INTERNAL int32_t tenon_call(const TenonLibrary *library, int32_t function, const TenonWord *values,
                                  TenonContext *context, TenonTiming *timings);

/* What an exported function returns. */
TENON_INTERNAL int64_t tenon_enter(const TenonExport *exports, int32_t index, const TenonWord *arguments);
TENON_INTERNAL int32_t tenon_device_of(const TenonFunction *function, const TenonWord *values);

#if TENON_FFI
/* ffi.c */
TENON_INTERNAL int32_t tenon_seed_from_ffi(const TenonExport *exported, const TenonWord *arguments);
TENON_INTERNAL int32_t tenon_call_from_ffi(const TenonExport *exported, const TenonWord *arguments);
#endif

#define TENON_RUNTIME_FUNCTIONS {tenon_call, tenon_release_result, tenon_last_error, tenon_enter}

#endif
