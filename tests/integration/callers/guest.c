/* The library of guest.py in a process with a state of its own: its floating-point mode, and its memory. */
#define _GNU_SOURCE
#include "guest.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(claim) \
    ((claim) ? (void)0 : (fprintf(stderr, "line %d: %s\n%s\n", __LINE__, #claim, guest_error()), exit(1)))

/* Each odd mode flushes subnormals to zero and rounds upwards. On x86-64 it also traps on an inexact result. */
#ifdef __x86_64__
enum { USUAL_MODE = 0x1F80, ODD_MODE = 0xCFC0 };

static void set_mode(uint64_t mode) {
    __builtin_ia32_ldmxcsr((unsigned)mode);
}

static uint64_t get_mode(void) {
    return __builtin_ia32_stmxcsr() & ~0x3FU;
}
#else
enum { USUAL_MODE = 0, ODD_MODE = 1 << 24 | 1 << 22 };

static void set_mode(uint64_t mode) {
    __asm__ volatile("msr fpcr, %0" : : "r"(mode));
}

static uint64_t get_mode(void) {
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}
#endif

enum { COUNT = GUEST_SMALL_X_COUNT };

typedef struct {
    float scaled[COUNT], widened[COUNT];
    uint16_t halves[COUNT];
} Results;

static float floats[COUNT];
static uint16_t halves[COUNT];

static void call_in_mode(uint64_t mode, TenonContext *context, Results *results) {
    TenonTensor x = guest_small_x(floats), h = guest_small_h(halves), scaled = guest_small_x(results->scaled);
    TenonTensor widened = guest_small_x(results->widened), narrow = guest_small_h(results->halves);
    set_mode(mode);
    CHECK(guest_small(&x, &h, &scaled, &widened, &narrow, context) == TENON_OK && get_mode() == mode);
    CHECK(guest_small(&h, &h, &scaled, &widened, &narrow, context) == TENON_BAD_ARGUMENT && get_mode() == mode);
    set_mode(USUAL_MODE);
}

typedef struct {
    void (*work)(void *job, int32_t index);
    void *job;
    int32_t count;
} Work;

static void *work_in_odd_mode(void *state) {
    const Work *work = state;
    set_mode(ODD_MODE);
    for (int32_t i = 0; i < work->count; i++)
        work->work(work->job, i);
    CHECK(get_mode() == ODD_MODE);
    return NULL;
}

static void use_odd_thread(void *uses, void (*work)(void *job, int32_t index), void *job, int32_t count) {
    pthread_t thread;
    CHECK(!pthread_create(&thread, NULL, work_in_odd_mode, &(Work){work, job, count}) && !pthread_join(thread, NULL));
    ++*(int *)uses;
}

static void check_small_values(const Results *results) {
    for (int i = 0; i < COUNT; i++) {
        CHECK(results->scaled[i] == floats[i] * 0.3F && results->scaled[i] > 0);
        CHECK(results->widened[i] == (float)halves[i] * 0x1p-24F);
        CHECK(results->halves[i] == (uint16_t)__builtin_rint(halves[i] * (1229 / 4096.0)));
    }
}

/* The library's threads are started by a caller in the odd mode, and then serve one in the usual mode. */
static void test_modes(void) {
    static Results results;
    for (int i = 0; i < COUNT; i++) {
        floats[i] = (float)(i + 4) * (i % 2 ? 0x1p-149F : 1.1F);
        halves[i] = (uint16_t)(i % 1024);
    }
    int uses = 0;
    TenonContext contexts[] = {{0}, {.threads = 1}, {.threads = 3, .parallel = use_odd_thread, .user = &uses}};
    for (size_t i = 0; i < 2 * sizeof contexts / sizeof *contexts; i++) {
        memset(&results, 0, sizeof results);
        call_in_mode(i % 2 ? USUAL_MODE : ODD_MODE, &contexts[i / 2], &results);
        check_small_values(&results);
    }
    CHECK(uses > 0);
}

/* What getrusage gives would include the process that started this one. */
static int64_t peak_resident_bytes(void) {
    static const char FIELD[] = "VmHWM:";
    FILE *status = fopen("/proc/self/status", "r");
    CHECK(status);
    int64_t kilobytes = 0;
    for (char line[256]; fgets(line, sizeof line, status);)
        if (!strncmp(line, FIELD, strlen(FIELD)))
            kilobytes = strtoll(line + strlen(FIELD), NULL, 10);
    CHECK(!fclose(status) && kilobytes > 0);
    return kilobytes * 1024;
}

/* The program's own allocations come between the library's, as they would to pin the holes of a heap. */
static void test_varying_sizes(void) {
    enum { MOST = 8 << 20, CALLS = 150 };
    static int32_t zeros[MOST];
    static void *kept[CALLS];
    int64_t largest = guest_total_workspace_bytes(MOST);
    CHECK(largest >= (int64_t)sizeof zeros);
    for (int64_t i = 0; i < CALLS; i++) {
        int64_t size = 1 + i * 2654435761 % MOST;
        TenonTensor x = tenon_tensor(zeros, TENON_INT, 32, 1, &size), result = {0};
        CHECK(guest_total(&x, &result, NULL) == TENON_OK && (kept[i] = malloc(1 << 20)));
        guest_release(&result);
    }
    CHECK(peak_resident_bytes() < 4 * largest);
}

int main(int count, char **words) {
    CHECK(count == 2);
    if (!strcmp(words[1], "modes"))
        test_modes();
    else
        test_varying_sizes();
    return 0;
}
