#include "model.h"
#include <stdio.h>
#include <stdlib.h>

int main(void) {
    float data[][3] = {{1, 0, 0}, {1, 2, 3}}, products[2][2];
    int64_t n = 2, x_shape[] = {n, 3}, y_shape[2];
    model_gram_result_shape(n, y_shape);
    TenonTensor x = tenon_tensor(data, TENON_FLOAT, 32, 2, x_shape);
    TenonTensor y = tenon_tensor(products, TENON_FLOAT, 32, 2, y_shape);

    TenonContext context = {.workspace_bytes = model_gram_workspace_bytes(n), .threads = 2};
    context.workspace = malloc(context.workspace_bytes);
    if (model_gram(&x, &y, &context) == TENON_OK)
        printf("%g\n", products[1][1]); /* prints 14 */
    model_destroy_context(&context);
    free(context.workspace);
}
