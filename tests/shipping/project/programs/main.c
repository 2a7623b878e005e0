/* Calls a static and a shared library that have the same kernels. */
#include "affine.h"
#include "twin.h"
#ifdef CALLS
#include "calls.h"
#endif

#include <stdio.h>

int main(void) {
    float data[2][2] = {{1, 2}, {3, 4}};
    TenonTensor x = affine_main_x(data), y = {0}, z = {0};
    if (affine_main(&x, &y, NULL) || twin_main(&x, &z, NULL))
        return fprintf(stderr, "%s%s\n", affine_error(), twin_error());
    printf("%g %g", ((float *)y.data)[3], ((float *)z.data)[3]);
#ifdef CALLS
    TenonTensor negated = {0};
    if (my_first(&x, &negated, NULL))
        return fprintf(stderr, "%s\n", my_error());
    printf(" %g", *(float *)negated.data);
#endif
}
