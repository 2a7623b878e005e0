#include "core/ir/intrinsic.h"

static const struct {
    const char *name;
    int arity;
} ROWS[] = {
#define X(intrinsic, name, arguments) {name, arguments},
    INTRINSICS(X)
#undef X
};

const char *intrinsic_name(Intrinsic intrinsic) {
    return ROWS[intrinsic].name;
}

int intrinsic_arity(Intrinsic intrinsic) {
    return ROWS[intrinsic].arity;
}
