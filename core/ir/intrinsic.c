#include "core/ir/intrinsic.h"

static const struct {
    const char *name;
    int arity;
    IntrinsicClass class;
} ROWS[] = {
#define X(intrinsic, name, arguments, class) {name, arguments, INTRINSICS_##class},
    INTRINSICS(X)
#undef X
};

const char *intrinsic_name(Intrinsic intrinsic) {
    return ROWS[intrinsic].name;
}

int intrinsic_arity(Intrinsic intrinsic) {
    return ROWS[intrinsic].arity;
}

bool intrinsic_is_in(Intrinsic intrinsic, unsigned classes) {
    return ROWS[intrinsic].class & classes;
}
