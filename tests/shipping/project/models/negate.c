/* What calls.py calls. */
#include "calls.h"

int negate(const TenonTensor *x, TenonTensor *y) {
    *(float *)y->data = -*(const float *)x->data;
    return 0;
}
