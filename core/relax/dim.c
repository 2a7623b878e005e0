#include "core/relax/dim.h"

#include "core/ir/make.h"
#include "core/support/integer.h"

#include <string.h>

bool dims_narrow(DimList *dims, Dim *range) {
    bool found = false;
    for (size_t i = 0; dims && i < dims->count; i++) {
        Dim *dim = &dims->items[i];
        if (strcmp(dim->name, range->name))
            continue;
        found = dim->is_used = true;
        range->low = integer_maximum(range->low, dim->low);
        range->high = integer_minimum(range->high, dim->high);
    }
    return found;
}

Node *dim_variable(Context *context, Dim range, DataType dtype) {
    Node *low = range.low == INT64_MIN ? NULL : make_integer(context, dtype, range.low);
    bool has_end = range.high < INT64_MAX && dtype_wrap(dtype, range.high + 1) == range.high + 1;
    return make_bounded(context, range.name, dtype, low, has_end ? make_integer(context, dtype, range.high + 1) : NULL);
}
