/* Calls `model_main` on a painted stack that the system does not know of, as a coroutine would, and prints the status,
 * the bytes of stack that were used, the number of allocations, and the first element of the result.
 *
 * The arguments are a mode, and the value of every element of the input. */
#define _GNU_SOURCE
#include "model.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

enum { STACK_BYTES = 512 << 10, POOL_STACK_BYTES = 64 << 10, PAINT = 0xA5, THREADS = 3, THREAD_SCRATCH = 256 << 10 };

static float input[MODEL_MAIN_X_COUNT], output[MODEL_MAIN_RESULT_COUNT];
static TenonContext context;
static int status, allocations;

static void *allocate(void *user, size_t bytes) {
    (void)user;
    allocations++;
    return malloc(bytes);
}

static void *refuse(void *user, size_t bytes) {
    (void)user, (void)bytes;
    return NULL;
}

static void release(void *user, void *memory) {
    (void)user;
    free(memory);
}

typedef struct {
    void (*work)(void *job, int32_t index);
    void *job;
    int32_t index;
    pthread_t thread;
} Part;

static void *run_part(void *state) {
    const Part *part = state;
    part->work(part->job, part->index);
    return NULL;
}

/* The last part runs on the calling thread, and the others on threads with small stacks. */
static void parallel(void *user, void (*work)(void *job, int32_t index), void *job, int32_t threads) {
    Part parts[THREADS];
    for (int32_t i = 0; i < threads - 1; i++) {
        parts[i] = (Part){work, job, i};
        if (pthread_create(&parts[i].thread, user, run_part, &parts[i]))
            abort();
    }
    work(job, threads - 1);
    for (int32_t i = 0; i < threads - 1; i++)
        pthread_join(parts[i].thread, NULL);
}

static void call(void) {
    TenonTensor x = model_main_x(input), result = model_main_result(output);
    status = model_main(&x, &result, &context);
}

static void choose_context(const char *mode) {
    static pthread_attr_t attributes;
    if (!strcmp(mode, "default"))
        return;
    context = (TenonContext){.workspace_bytes = MODEL_MAIN_WORKSPACE_BYTES, .release = release, .threads = THREADS};
    context.allocate = strstr(mode, "no-memory") ? refuse : allocate;
    if (strstr(mode, "spare"))
        context.workspace_bytes += (THREADS - 1) * THREAD_SCRATCH;
    context.workspace = malloc(context.workspace_bytes);
    if (strstr(mode, "own-pool")) {
        pthread_attr_init(&attributes);
        pthread_attr_setstacksize(&attributes,
                                  POOL_STACK_BYTES > PTHREAD_STACK_MIN ? POOL_STACK_BYTES : PTHREAD_STACK_MIN);
        context.parallel = parallel;
        context.user = &attributes;
    }
}

int main(int count, char **arguments) {
    unsigned char stack[STACK_BYTES]; /* It lies inside the thread's own, where asking the system would mislead. */
    ucontext_t outside, inside;
    if (count != 3)
        return 2;
    choose_context(arguments[1]);
    for (size_t i = 0; i < MODEL_MAIN_X_COUNT; i++)
        input[i] = strtof(arguments[2], NULL);
    memset(stack, PAINT, sizeof stack);
    getcontext(&inside);
    inside.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    inside.uc_link = &outside;
    makecontext(&inside, call, 0);
    swapcontext(&outside, &inside);

    size_t untouched = 0;
    while (untouched < sizeof stack && stack[untouched] == PAINT)
        untouched++;
    printf("%d %zu %d %.9g\n%s", status, sizeof stack - untouched, allocations, output[0], status ? model_error() : "");
    model_destroy_context(&context);
    free(context.workspace);
}
