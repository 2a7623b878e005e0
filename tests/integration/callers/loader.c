/* Loads the library of model.py over and over, with each of its allocations and new threads failing in turn. Unloading
 * it must leave neither memory nor threads behind. */
#define _GNU_SOURCE
#include "model.h"

#include <assert.h>
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

extern void *__libc_malloc(size_t bytes);
extern void __libc_free(void *memory);

static void *library_start, *live[64];
static int countdown, threads_asked;

static void **place_of(void *memory) {
    for (size_t i = 0; i < sizeof live / sizeof *live; i++)
        if (live[i] == memory)
            return &live[i];
    return NULL;
}

static void *allocate_for(void *caller, size_t bytes) {
    Dl_info where;
    if (!library_start || !dladdr(caller, &where) || where.dli_fbase != library_start)
        return __libc_malloc(bytes);
    return countdown-- == 0 ? NULL : (*place_of(NULL) = __libc_malloc(bytes));
}

void *malloc(size_t bytes) {
    return allocate_for(__builtin_return_address(0), bytes);
}

void *calloc(size_t count, size_t size) {
    void *memory = allocate_for(__builtin_return_address(0), count * size);
    return memory ? memset(memory, 0, count * size) : NULL;
}

void free(void *memory) {
    if (memory && place_of(memory))
        *place_of(memory) = NULL;
    __libc_free(memory);
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*work)(void *), void *argument) {
    __typeof__(pthread_create) *create;
    *(void **)&create = dlsym(RTLD_NEXT, "pthread_create");
    threads_asked++;
    return countdown-- == 0 ? EAGAIN : create(thread, attributes, work, argument);
}

static bool call_and_unload(const char *path, int failing) {
    static float data[200 * 64];
    void *library = dlopen(path, RTLD_NOW);
    __typeof__(model_rows) *rows;
    __typeof__(model_release) *release;
    __typeof__(model_error) *error;
    *(void **)&rows = dlsym(library, "model_rows");
    *(void **)&release = dlsym(library, "model_release");
    *(void **)&error = dlsym(library, "model_error");
    Dl_info where;
    assert(dladdr(*(void **)&rows, &where));
    library_start = where.dli_fbase;
    countdown = failing;

    data[199 * 64] = 1;
    TenonTensor x = tenon_tensor(data, TENON_FLOAT, 32, 2, (int64_t[]){200, 64}), result = {0};
    int status = rows(&x, &result, NULL);
    assert(status == TENON_OK ? ((float *)result.data)[200 * 64 - 1] == 2
                              : status == TENON_OUT_OF_MEMORY && strstr(error(), "memory"));
    release(&result);
    assert(rows(NULL, &result, NULL) == TENON_BAD_ARGUMENT && *error());
    assert(!dlclose(library) && !dlopen(path, RTLD_NOW | RTLD_NOLOAD));
    library_start = NULL;
    usleep(1000); /* A worker that was left spinning would now crash. */
    for (size_t i = 0; i < sizeof live / sizeof *live; i++)
        assert(!live[i]);
    return countdown < 0;
}

int main(int count, char **words) {
    int failing = 0;
    while (count == 2 && call_and_unload(words[1], failing))
        failing++;
    return failing < 3 || !threads_asked;
}
