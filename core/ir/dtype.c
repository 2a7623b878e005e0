#include "core/ir/dtype.h"

#include "core/support/spelling.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

/* The usual ones first. Of two names for one type, the first is printed. */
static const struct {
    const char *name;
    uint8_t code, bits;
} ELEMENTS[] = {
    {"float32", TYPE_FLOAT, 32},
    {"int64", TYPE_INT, 64},
    {"int32", TYPE_INT, 32},
    {"bool", TYPE_BOOL, 8},
    {"float16", TYPE_FLOAT, 16},
    {"float64", TYPE_FLOAT, 64},
    {"bfloat16", TYPE_BFLOAT, 16},
    {"int8", TYPE_INT, 8},
    {"int16", TYPE_INT, 16},
    {"uint8", TYPE_UINT, 8},
    {"uint16", TYPE_UINT, 16},
    {"uint32", TYPE_UINT, 32},
    {"uint64", TYPE_UINT, 64},
    {"handle", TYPE_HANDLE, 64},
    {"int4", TYPE_INT, 4},
    {"uint4", TYPE_UINT, 4},
    {"int2", TYPE_INT, 2},
    {"uint2", TYPE_UINT, 2},
    {"int1", TYPE_INT, 1},
    {"uint1", TYPE_BOOL, 8},
    {"float8", TYPE_FLOAT, 8},
    {"float8_e3m4", TYPE_MINIFLOAT, 8},
    {"float8_e4m3", TYPE_MINIFLOAT + 1, 8},
    {"float8_e4m3b11fnuz", TYPE_MINIFLOAT + 2, 8},
    {"float8_e4m3fn", TYPE_MINIFLOAT + 3, 8},
    {"float8_e4m3fnuz", TYPE_MINIFLOAT + 4, 8},
    {"float8_e5m2", TYPE_MINIFLOAT + 5, 8},
    {"float8_e5m2fnuz", TYPE_MINIFLOAT + 6, 8},
    {"float8_e8m0fnu", TYPE_MINIFLOAT + 7, 8},
    {"float6_e2m3fn", TYPE_MINIFLOAT + 8, 6},
    {"float6_e3m2fn", TYPE_MINIFLOAT + 9, 6},
    {"float4_e2m1fn", TYPE_MINIFLOAT + 10, 4},
};

DataTypeName dtype_name(DataType type) {
    DataTypeName name = {"void"};
    size_t i = 0;
    while (i < COUNT_OF(ELEMENTS) && (ELEMENTS[i].code != type.code || ELEMENTS[i].bits != type.bits))
        i++;
    if (i < COUNT_OF(ELEMENTS) && type.lanes <= 1)
        memcpy(name.text, ELEMENTS[i].name, strlen(ELEMENTS[i].name) + 1);
    else if (i < COUNT_OF(ELEMENTS))
        snprintf(name.text, sizeof name.text, "%sx%s%d", ELEMENTS[i].name, type.lanes & SCALABLE_LANES ? "vscalex" : "",
                 type.lanes & ~SCALABLE_LANES);
    return name;
}

const char *dtype_element_name(size_t index) {
    return index < COUNT_OF(ELEMENTS) ? ELEMENTS[index].name : NULL;
}

const char *dtype_advice(Arena *arena, const char *mistyped) {
    bool lacks_width = !strcmp(mistyped, "float") || !strcmp(mistyped, "int") || !strcmp(mistyped, "uint");
    if (lacks_width)
        return suggestion_text(arena, &(Suggestion){.best = text_format(arena, "%s32", mistyped)});
    Suggestion suggestion = {.wanted = mistyped};
    for (size_t i = 0; i < COUNT_OF(ELEMENTS); i++)
        suggestion_consider(&suggestion, ELEMENTS[i].name);
    if (suggestion.best && !suggestion.distance)
        return "";
    return suggestion.best ? suggestion_text(arena, &suggestion) : "; dtypes are spelled like 'float32' or 'int8'";
}

/* Nothing, "xN" or "xvscalexN". */
static bool parse_lanes(const char *suffix, uint16_t *lanes) {
    *lanes = 1;
    if (*suffix != 'x')
        return !*suffix;
    bool is_scalable = !strncmp(suffix, "xvscalex", strlen("xvscalex"));
    unsigned count = 0;
    for (suffix += strlen(is_scalable ? "xvscalex" : "x"); *suffix >= '0' && *suffix <= '9' && count <= INT16_MAX;
         suffix++)
        count = count * 10 + (unsigned)(*suffix - '0');
    *lanes = (uint16_t)(count | (is_scalable ? SCALABLE_LANES : 0));
    return !*suffix && count >= 1 && count <= INT16_MAX;
}

bool dtype_parse(const char *name, DataType *type) {
    for (size_t i = 0; i < COUNT_OF(ELEMENTS); i++) {
        if (ELEMENTS[i].name[0] != name[0])
            continue;
        size_t length = strlen(ELEMENTS[i].name);
        *type = (DataType){ELEMENTS[i].code, ELEMENTS[i].bits, 1};
        if (!strncmp(name, ELEMENTS[i].name, length) && parse_lanes(name + length, &type->lanes))
            return true;
    }
    *type = DTYPE_VOID;
    return !*name || !strcmp(name, "void");
}

int64_t dtype_wrap(DataType type, int64_t value) {
    if (type.code == TYPE_BOOL)
        return value != 0;
    if (type.bits >= 64)
        return value;
    uint64_t sign = (uint64_t)1 << (type.bits - 1), low = (uint64_t)value & (2 * sign - 1);
    return (int64_t)(type.code == TYPE_INT ? (low ^ sign) - sign : low);
}

static double round_to_format(double value, int precision, int largest_exponent) {
    if (!isfinite(value) || value == 0)
        return value;
    int exponent = ilogb(value), smallest_exponent = 1 - largest_exponent;
    int last_place = (exponent > smallest_exponent ? exponent : smallest_exponent) - precision + 1;
    double rounded = ldexp(nearbyint(ldexp(value, -last_place)), last_place);
    return fabs(rounded) >= ldexp(1, largest_exponent + 1) ? copysign(INFINITY, value) : rounded;
}

double dtype_round(DataType type, double value) {
    if (type.code == TYPE_BFLOAT)
        return round_to_format(value, 8, 127);
    if (type.bits == 16)
        return round_to_format(value, 11, 15);
    return type.bits == 32 ? (double)(float)value : value;
}
