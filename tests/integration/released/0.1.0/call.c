#include "model.h"
#include <stdio.h>

int main(void) {
    float data[MODEL_MAIN_X_COUNT] = {1, 2, 3, 4, 5, 6};
    TenonTensor x = model_main_x(data), y = {0};
    if (model_main(&x, &y, NULL) != TENON_OK)
        return fprintf(stderr, "%s\n", model_error());
    printf("%g\n", ((float *)y.data)[1]); /* prints 77 */
    model_release(&y);
}
