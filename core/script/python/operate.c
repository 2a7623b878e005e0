/* Python's operators on Python's own objects. A node among the operands hands the work to its dialect. */
#include "core/script/relax/relax.h"
#include "core/script/tir/tir.h"

#include <math.h>
#include <string.h>

static bool holds_node(Object object) {
    return object.kind == OBJECT_NODE || object.kind == OBJECT_LOCAL;
}

/* There is room above 64 bits for `2**64 - 1`, and below this limit a sum cannot overflow. */
static void check_magnitude(Reader *reader, double value) {
    if (fabs(value) > 0x1p100)
        CONTEXT_FAIL(reader->context, "this integer is too large");
}

static Object add(Reader *reader, WideInteger a, WideInteger b) {
    check_magnitude(reader, (double)(a + b));
    return object_integer(a + b);
}

static Object multiply(Reader *reader, WideInteger a, WideInteger b) {
    check_magnitude(reader, (double)a * (double)b);
    return object_integer(a * b);
}

static Object power(Reader *reader, WideInteger base, WideInteger exponent) {
    WideInteger result = 1;
    if (base >= -1 && base <= 1 && exponent > 2)
        exponent = 2 - exponent % 2;
    for (; exponent > 0; exponent--)
        result = multiply(reader, result, base).integer;
    return object_integer(result);
}

static Object operate_on_integers(Reader *reader, TokenKind token, WideInteger a, WideInteger b) {
    bool inexact = (token == TOKEN_DOUBLE_SLASH || token == TOKEN_PERCENT) && a % b != 0 && (a < 0) != (b < 0);
    if ((token == TOKEN_SHIFT_LEFT || token == TOKEN_SHIFT_RIGHT) && b < 0)
        CONTEXT_FAIL(reader->context, "the count of a shift is negative");
    switch (token) {
    case TOKEN_PLUS: return add(reader, a, b);
    case TOKEN_MINUS: return add(reader, a, -b);
    case TOKEN_STAR: return multiply(reader, a, b);
    case TOKEN_DOUBLE_SLASH: return object_integer(a / b - inexact);
    case TOKEN_PERCENT: return object_integer(a % b + (inexact ? b : 0));
    case TOKEN_DOUBLE_STAR: return power(reader, a, b);
    case TOKEN_SHIFT_LEFT: return multiply(reader, a, power(reader, 2, b).integer);
    case TOKEN_SHIFT_RIGHT: return object_integer(a >> (b < 127 ? (int)b : 127));
    case TOKEN_AMPERSAND: return object_integer(a & b);
    case TOKEN_BAR: return object_integer(a | b);
    case TOKEN_CARET: return object_integer(a ^ b);
    default: return (Object){0};
    }
}

static double real_modulo(double a, double b) {
    double rest = fmod(a, b);
    return rest != 0 && (a < 0) != (b < 0) ? rest + b : rest;
}

static Object operate_on_reals(TokenKind token, double a, double b) {
    switch (token) {
    case TOKEN_PLUS: return object_real(a + b);
    case TOKEN_MINUS: return object_real(a - b);
    case TOKEN_STAR: return object_real(a * b);
    case TOKEN_SLASH: return object_real(a / b);
    case TOKEN_DOUBLE_SLASH: return object_real(nearbyint((a - real_modulo(a, b)) / b));
    case TOKEN_PERCENT: return object_real(real_modulo(a, b));
    case TOKEN_DOUBLE_STAR: return object_real(pow(a, b));
    default: return (Object){0};
    }
}

static Object operate_on_numbers(Reader *reader, TokenKind token, Object a, Object b) {
    double x = as_real(reader, a), y = as_real(reader, b);
    bool exact = a.kind != OBJECT_REAL && b.kind != OBJECT_REAL;
    bool less = exact ? a.integer < b.integer : x < y, greater = exact ? a.integer > b.integer : x > y;
    if (token == TOKEN_LESS || token == TOKEN_GREATER)
        return object_bool(token == TOKEN_LESS ? less : greater);
    if (token == TOKEN_LESS_EQUAL || token == TOKEN_GREATER_EQUAL)
        return object_bool((token == TOKEN_LESS_EQUAL ? less : greater) || object_equal(reader, a, b));
    bool divides = token == TOKEN_SLASH || token == TOKEN_DOUBLE_SLASH || token == TOKEN_PERCENT;
    bool is_power = token == TOKEN_DOUBLE_STAR;
    if ((divides && y == 0) || (is_power && x == 0 && y < 0))
        FAIL(reader, b.location, "this divides by zero");
    if (is_power && x < 0 && isfinite(y) && y != trunc(y))
        FAIL(reader, b.location, "this power of a negative number is a complex number");
    bool gives_fraction = token == TOKEN_SLASH || (is_power && y < 0);
    if (!exact || gives_fraction)
        return operate_on_reals(token, x, y);
    Object result = operate_on_integers(reader, token, a.integer, b.integer);
    bool logical = a.kind == OBJECT_BOOL && b.kind == OBJECT_BOOL && token >= TOKEN_BAR && token <= TOKEN_AMPERSAND;
    return logical ? object_bool(result.integer) : result;
}

/* `first` so many times, and then `second`. */
static Object concatenate(Reader *reader, Object first, int64_t times, Object second) {
    Arena *arena = reader->context->arena;
    Text text = {.arena = arena};
    ObjectList items = {0};
    bool is_text = first.kind == OBJECT_STRING;
    for (int64_t i = 0; i <= times || i == 0; i++) {
        Object piece = i < times ? first : second;
        reader_spend(reader, 1 + (is_text ? strlen(piece.text) / 16 : piece.count));
        if (is_text)
            text_append(&text, piece.text);
        for (size_t j = 0; !is_text && j < piece.count; j++)
            LIST_PUSH(arena, &items, piece.items[j]);
    }
    return is_text ? object_string(text_string(&text)) : object_of_items(first.kind, &items);
}

static Object operate_on_sequence(Reader *reader, TokenKind token, Object a, Object b) {
    bool is_text = a.kind == OBJECT_STRING;
    if (token == TOKEN_PLUS && (is_text ? b.kind == OBJECT_STRING : object_is_sequence(b)))
        return concatenate(reader, a, 1, b);
    if (token == TOKEN_STAR && b.kind == OBJECT_INTEGER)
        return concatenate(reader, a, as_integer(reader, b), is_text ? object_string("") : (Object){.kind = a.kind});
    return token == TOKEN_PERCENT && is_text ? string_interpolate(reader, a, b) : (Object){0};
}

static bool contains(Reader *reader, Object collection, Object wanted) {
    if (collection.kind == OBJECT_STRING) {
        reader_spend(reader, strlen(collection.text) / LONG_STRING);
        return strstr(collection.text, as_text(reader, wanted));
    }
    if (collection.kind == OBJECT_DICTIONARY)
        return dictionary_lookup(reader, collection, wanted).kind;
    collection = as_sequence(reader, collection);
    OBJECT_FOR_EACH (item, collection)
        if (object_equal(reader, *item, wanted))
            return true;
    return false;
}

static void require_known(Reader *reader, Object object) {
    if (object.kind == OBJECT_PATH && !object.path->builtin.call)
        path_fail(reader, object);
}

/* Whether equal numbers, strings and tuples are one object is up to Python. */
static bool is_same(Reader *reader, Object a, Object b) {
    if (a.kind != b.kind || a.identity != b.identity || !object_equal(reader, a, b))
        return false;
    if (a.kind == OBJECT_REAL || a.kind == OBJECT_TUPLE || a.kind == OBJECT_ARRAY)
        CONTEXT_FAIL(reader->context, "whether these are one object cannot be told; compare them with '=='");
    return true;
}

Object operate_binary(Reader *reader, TokenKind token, Object a, Object b) {
    require_known(reader, a);
    require_known(reader, b);
    if (token == TOKEN_IN || token == TOKEN_NOT_IN)
        return object_bool(contains(reader, b, a) == (token == TOKEN_IN));
    if (token == TOKEN_IS || token == TOKEN_IS_NOT)
        return object_bool(is_same(reader, a, b) == (token == TOKEN_IS));
    if (relax_is_value(a) || relax_is_value(b))
        return relax_operate(reader, token, OBJECTS(a, b));
    if (holds_node(a) || holds_node(b))
        return object_node(scalar_operate(reader, token, a, b));
    if ((token == TOKEN_EQUAL || token == TOKEN_NOT_EQUAL) && a.kind != OBJECT_ARRAY && b.kind != OBJECT_ARRAY)
        return object_bool(object_equal(reader, a, b) == (token == TOKEN_EQUAL));
    Object result = {0};
    if (object_is_number(a) && object_is_number(b))
        result = operate_on_numbers(reader, token, a, b);
    else if (a.kind == OBJECT_STRING || object_is_sequence(a))
        result = operate_on_sequence(reader, token, a, b);
    else if (token == TOKEN_STAR && (b.kind == OBJECT_STRING || object_is_sequence(b)))
        result = operate_on_sequence(reader, token, b, a);
    if (!result.kind)
        CONTEXT_FAIL(reader->context, "'%s' cannot be applied to %s and %s", token_spelling(token),
                     object_describe(reader, a), object_describe(reader, b));
    return result;
}

Object operate_unary(Reader *reader, TokenKind token, Object operand) {
    if (relax_is_value(operand))
        return relax_operate(reader, token, &operand, 1);
    if (holds_node(operand))
        return object_node(scalar_unary(reader, token, operand));
    if (token == TOKEN_NOT)
        return object_bool(!as_truth(reader, operand));
    if (!object_is_number(operand) || (token == TOKEN_TILDE && operand.kind == OBJECT_REAL))
        object_fail(reader, operand, token == TOKEN_TILDE ? "an integer" : "a number");
    if (operand.kind == OBJECT_REAL)
        return object_real(token == TOKEN_MINUS ? -operand.real : operand.real);
    return object_integer(token == TOKEN_MINUS   ? -operand.integer
                          : token == TOKEN_TILDE ? ~operand.integer
                                                 : operand.integer);
}

static int64_t slice_bound(Reader *reader, Object bound, int64_t count, bool backward, int64_t fallback) {
    if (!object_is_given(bound))
        return fallback;
    int64_t at = as_integer(reader, bound);
    at += at < 0 ? count : 0;
    return at < 0 ? -backward : at >= count ? count - backward : at;
}

static Object take_slice(Reader *reader, Object sequence, const Object *slice) {
    int64_t count = (int64_t)sequence.count, step = object_is_given(slice[2]) ? as_integer(reader, slice[2]) : 1;
    if (!step || step != (int32_t)step)
        FAIL(reader, slice[2].location, "the step of a slice is zero or too large");
    int64_t start = slice_bound(reader, slice[0], count, step < 0, step < 0 ? count - 1 : 0);
    int64_t stop = slice_bound(reader, slice[1], count, step < 0, step < 0 ? -1 : count);
    ObjectList items = {0};
    for (int64_t at = start; step < 0 ? at > stop : at < stop; at += step)
        LIST_PUSH(reader->context->arena, &items, sequence.items[at]);
    return object_sequence(reader, sequence.kind, LIST_ITEMS(&items));
}

static Object subscript_sequence(Reader *reader, Object sequence, Object index) {
    if (index.kind == OBJECT_SLICE)
        return take_slice(reader, sequence, index.items);
    int64_t at = as_integer(reader, index), count = (int64_t)sequence.count;
    if (at < -count || at >= count)
        CONTEXT_FAIL(reader->context, "the index %lld is outside a sequence of %zu", (long long)at, sequence.count);
    return sequence.items[at < 0 ? at + count : at];
}

static Object subscript_string(Reader *reader, Object string, Object index) {
    Object picked = as_several(reader, subscript_sequence(reader, as_sequence(reader, string), index));
    Text text = {.arena = reader->context->arena};
    OBJECT_FOR_EACH (character, picked)
        text_append(&text, character->text);
    return object_string(text_string(&text));
}

static Object subscript_dictionary(Reader *reader, Object dictionary, Object key) {
    Object value = dictionary_lookup(reader, dictionary, key);
    if (!value.kind)
        FAIL(reader, key.location, "there is nothing under the key '%s'", object_format(reader, key));
    return value;
}

Object operate_subscript(Reader *reader, Object object, Object index) {
    if (object.kind == OBJECT_DICTIONARY)
        return subscript_dictionary(reader, object, index);
    if (object.kind == OBJECT_STRING)
        return subscript_string(reader, object, index);
    if (object.kind == OBJECT_METHOD && object.items[0].path->builtin.call == relax_call_operator)
        return invoke(reader, object, &index, 1);
    if (object.kind == OBJECT_PATH)
        return subscript_annotation(reader, object, index);
    bool has_items =
        object_is_sequence(object) || object_is_node(object, NODE_SHAPE) || object_is_node(object, NODE_TUPLE);
    bool slices_value = relax_is_value(object) && index.kind == OBJECT_SLICE;
    if (has_items || slices_value)
        return subscript_sequence(reader, as_sequence(reader, object), index);
    if (relax_is_value(object))
        return relax_field(reader, object, index);
    if (!holds_node(object))
        object_fail(reader, object, "a buffer, a tuple or a list");
    return object_node(buffer_subscript(reader, object, index));
}
