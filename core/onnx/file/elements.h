/* ONNX's element types. */
#ifndef TENON_CORE_ONNX_FILE_ELEMENTS_H
#define TENON_CORE_ONNX_FILE_ELEMENTS_H

#include "core/ir/dtype.h"

/* Which codes of a narrow float are not numbers. */
typedef enum {
    SPECIALS_NONE,
    SPECIALS_IEEE,          /* The highest exponent holds the infinities and NaNs. */
    SPECIALS_HIGHEST_CODE,  /* There is no infinity, and only all ones is NaN. */
    SPECIALS_NEGATIVE_ZERO, /* There is no infinity, and NaN takes the place of -0. */
} FloatSpecials;

typedef struct {
    const char *name;
    DataType dtype; /* What Tenon computes it in; void if it cannot. */
    int bits;

    /* A narrow type has fewer bits than its dtype: an int4 is held in an int8, and a narrow float in a float32. In a
     * file it is packed, with the first element in the lowest bits. The rest describes narrow floats. */
    int exponent_bits, mantissa_bits, bias;
    FloatSpecials specials;
} OnnxElement;

/* The type with that number in a file. An unknown one has a name to show, and a void dtype. */
const OnnxElement *onnx_element(int64_t code);

static inline bool onnx_element_is_narrow(const OnnxElement *element) {
    return element->bits < element->dtype.bits;
}

/* The number that a narrow float's code stands for. */
double onnx_element_decode(const OnnxElement *element, unsigned code);

#endif
