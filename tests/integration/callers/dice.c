/* Calls a library whose `main` draws 4 numbers. */
#include "dice.h"

#include <assert.h>
#include <pthread.h>
#include <stdlib.h>

enum { THREADS = 4, CALLS = 200, NUMBERS = 4 };

static double alone[THREADS][CALLS][NUMBERS], together[THREADS][CALLS][NUMBERS];

static void *draw(void *rows) {
    for (int i = 0; i < CALLS; i++) {
        TenonTensor result = tenon_tensor((double *)rows + i * NUMBERS, TENON_FLOAT, 64, 1, (const int64_t[]){NUMBERS});
        assert(dice_main(&result, NULL) == TENON_OK);
    }
    return NULL;
}

static int compare(const void *a, const void *b) {
    double left = *(const double *)a, right = *(const double *)b;
    return (left > right) - (left < right);
}

/* As Python calls it. */
typedef struct {
    int32_t tag, zero;
    int64_t integer;
} Any;

int __tvm_ffi_seed(void *handle, void *arguments, int32_t count, void *result);

int main(void) {
    dice_seed(7);
    for (int i = 0; i < THREADS; i++)
        draw(alone[i]);

    Any seed = {.tag = 1, .integer = 7}, result = seed;
    assert(!__tvm_ffi_seed(NULL, &seed, 1, &result) && !result.tag);
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        assert(!pthread_create(&threads[i], NULL, draw, together[i]));
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);

    /* The threads have shared out the same draws, and no number has come twice. */
    size_t count = sizeof alone / sizeof(double);
    qsort(alone, count, sizeof(double), compare);
    qsort(together, count, sizeof(double), compare);
    const double *first = (const double *)alone, *second = (const double *)together;
    for (size_t i = 0; i < count; i++)
        assert(first[i] == second[i] && (!i || first[i] > first[i - 1]));
    return 0;
}
