#include "core/plan/product/precision.h"

#include <string.h>

static const char *const NAMES[PRECISION_COUNT] = {"float32", "bfloat16", "int8", "int4"};

const char *precision_name(Precision precision) {
    return NAMES[precision];
}

bool precision_parse(const char *name, Precision *precision) {
    for (size_t i = 0; i < COUNT_OF(NAMES); i++)
        if (!strcmp(name, NAMES[i])) {
            *precision = (Precision)i;
            return true;
        }
    return false;
}

Precision precision_of(const Precisions *precisions, const char *name) {
    const Precision *chosen = name ? map_get_string(&precisions->chosen, name) : NULL;
    return chosen ? *chosen : precisions->usual;
}
