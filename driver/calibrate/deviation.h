/* The relative error of a result, which `tenon calibrate` bounds. */
#ifndef TENON_DRIVER_CALIBRATE_DEVIATION_H
#define TENON_DRIVER_CALIBRATE_DEVIATION_H

#include "driver/arrays/array.h"

typedef struct {
    /* The length of the difference over that of the wanted array. If rows have 8 elements or more, it is the greater
     * of that and the same with each row's mean removed, since a constant offset makes any logits look close.
     * It is infinite if shapes differ, or elements that are not finite floats. */
    double error;

    /* Rows run along the last axis. It counts those of two elements or more, and those of them whose largest element is
     * in the same place. */
    size_t rows, same_rows;
} Deviation;

Deviation deviation_measure(const Array *got, const Array *wanted);

#endif
