/* The functions of Python and its standard library that scripts use to compute constants. */
#include "core/script/python/scope.h"
#include "core/script/tir/tir.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static void push(ScriptCall *call, ObjectList *items, Object item) {
    reader_spend(call->reader, 1);
    item.location = item.location ? item.location : call->context->location;
    LIST_PUSH(call->context->arena, items, item);
}

static Object call_range(ScriptCall *call) {
    Reader *reader = call->reader;
    const Object *given = call->arguments;
    if (call->syntax && reader->place.body && reader->place.body->role == BODY_LOOP_HEAD &&
        reader->place.body->syntax == call->syntax)
        return tir_range(call);
    WideInteger start = given[1].kind ? as_integer(reader, given[0]) : 0;
    WideInteger stop = as_integer(reader, given[given[1].kind != 0]);
    WideInteger step = given[2].kind ? as_integer(reader, given[2]) : 1;
    if (!step)
        FAIL(reader, given[2].location, "the step of a range is zero");
    ObjectList items = {0};
    for (; step > 0 ? start < stop : start > stop; start += step)
        push(call, &items, object_integer(start));
    return object_of_items(OBJECT_LIST, &items);
}

static Object call_len(ScriptCall *call) {
    return object_integer(as_sequence(call->reader, call->arguments[0]).count);
}

static Object call_sequence(ScriptCall *call) {
    Object sequence = call->arguments[0].kind ? as_sequence(call->reader, call->arguments[0]) : (Object){0};
    sequence.kind = call->variant;
    sequence.identity = NULL;
    return sequence;
}

static Object call_dict(ScriptCall *call) {
    ObjectList items = {0};
    for (size_t i = 0; i < call->keyword_count; i++) {
        push(call, &items, object_string(call->keywords[i].name));
        push(call, &items, call->keywords[i].value);
    }
    return dictionary_create(call->reader, LIST_ITEMS(&items));
}

static Object call_float(ScriptCall *call) {
    Object value = call->arguments[0];
    if (value.kind != OBJECT_STRING)
        return object_real(as_real(call->reader, value));
    char *rest;
    double real = strtod(value.text, &rest);
    bool is_hexadecimal = strpbrk(value.text, "xX"); /* C reads it, but Python does not. */
    if (rest[strspn(rest, " ")] || rest == value.text || is_hexadecimal)
        FAIL(call->reader, value.location, "'%s' is not a number", value.text);
    return object_real(real);
}

static Object integer_of(ScriptCall *call, double real) {
    if (!(fabs(real) < 0x1p100))
        CALL_FAIL(call, "this number cannot be made an integer");
    return object_integer((WideInteger)real);
}

static Object integer_of_string(ScriptCall *call, Object string) {
    char *rest;
    errno = 0;
    int64_t integer = strtoll(string.text, &rest, 10);
    if (rest[strspn(rest, " ")] || rest == string.text || errno)
        FAIL(call->reader, string.location, "'%s' is not an integer%s", string.text, errno ? " of 64 bits" : "");
    return object_integer(integer);
}

enum { BY_TRUNC, BY_FLOOR, BY_CEIL, BY_ROUND };

static Object call_int(ScriptCall *call) {
    static double (*const ROUNDINGS[])(double) = {trunc, floor, ceil, nearbyint};
    Object value = call->arguments[0];
    if (value.kind == OBJECT_INTEGER || object_is_node(value, NODE_INTEGER))
        return value.kind == OBJECT_INTEGER ? value : object_of_literal(value.node);
    if (value.kind == OBJECT_STRING)
        return integer_of_string(call, value);
    return integer_of(call, ROUNDINGS[call->variant](call_float(call).real));
}

enum { OF_SQRT, OF_EXP, OF_LOG, OF_LOG2, OF_LOG10, OF_SIN, OF_COS, OF_TANH };

static Object call_math(ScriptCall *call) {
    static double (*const FUNCTIONS[])(double) = {sqrt, exp, log, log2, log10, sin, cos, tanh};
    double argument = as_real(call->reader, call->arguments[0]), result = FUNCTIONS[call->variant](argument);
    if (isfinite(argument) ? !isfinite(result) : isnan(result) && !isnan(argument))
        CALL_FAIL(call, "%s of this number is not finite", call->path->name);
    return object_real(result);
}

enum { IS_PI, IS_E, IS_INFINITY, IS_NAN };

static Object math_constant(ScriptCall *call) {
    static const double VALUES[] = {M_PI, M_E, INFINITY, NAN};
    return object_real(VALUES[call->variant]);
}

static Object call_bool(ScriptCall *call) {
    return object_bool(as_truth(call->reader, call->arguments[0]));
}

static Object call_str(ScriptCall *call) {
    return object_string(object_format(call->reader, call->arguments[0]));
}

static Object call_abs(ScriptCall *call) {
    Object value = call->arguments[0];
    if (!object_is_number(value))
        return invoke(call->reader, path_object(call->reader, "T.fabs"), &value, 1);
    return signbit(as_real(call->reader, value)) ? operate_unary(call->reader, TOKEN_MINUS, value) : value;
}

static Object call_operator(ScriptCall *call) {
    return operate_binary(call->reader, call->variant, call->arguments[0], call->arguments[1]);
}

static Object call_extreme(ScriptCall *call) {
    Reader *reader = call->reader;
    Object items = call->rest.count == 1 ? as_sequence(reader, call->rest.items[0]) : call->rest;
    if (!items.count)
        CALL_FAIL(call, "%s needs at least one value", call->path->name);
    reader_spend(reader, items.count);
    Object best = items.items[0];
    OBJECT_FOR_EACH (item, items) {
        if (!object_is_number(best) || !object_is_number(*item))
            best = item == items.items ? best : object_node(scalar_binary(reader, call->variant, best, *item));
        else if (operate_binary(reader, call->variant == NODE_MINIMUM ? TOKEN_LESS : TOKEN_GREATER, *item, best)
                     .integer)
            best = *item;
    }
    return best;
}

/* sum and math.prod */
static Object call_total(ScriptCall *call) {
    Object items = as_sequence(call->reader, call->arguments[0]);
    Object total = call->arguments[1].kind ? call->arguments[1] : object_integer(call->variant == TOKEN_STAR);
    reader_spend(call->reader, items.count);
    OBJECT_FOR_EACH (item, items)
        total = operate_binary(call->reader, call->variant, total, *item);
    return total;
}

/* The variant is the truth that decides: true for `any`, false for `all`. */
static Object call_any(ScriptCall *call) {
    Object items = as_sequence(call->reader, call->arguments[0]);
    reader_spend(call->reader, items.count);
    OBJECT_FOR_EACH (item, items)
        if (as_truth(call->reader, *item) == call->variant)
            return object_bool(call->variant);
    return object_bool(!call->variant);
}

static Object call_reduce(ScriptCall *call) {
    Object items = as_sequence(call->reader, call->arguments[1]), total = call->arguments[2];
    OBJECT_FOR_EACH (item, items)
        total = total.kind ? invoke(call->reader, call->arguments[0], OBJECTS(total, *item)) : *item;
    if (!total.kind)
        CALL_FAIL(call, "an empty sequence cannot be reduced without an initial value");
    return total;
}

/* An iterator over the items. It is linked to those of its sources that are lazy, since using it uses them up too. */
static Object iterator_over(ScriptCall *call, const ObjectList *items, Object sources, Laziness laziness) {
    ObjectList lazy = {0};
    OBJECT_FOR_EACH (source, sources) {
        if (!source->identity || !source->identity->laziness)
            continue;
        push(call, &lazy, *source);
        laziness = source->identity->laziness == LAZY_GENERATOR ? LAZY_GENERATOR : laziness;
    }
    Object iterator = identity_make_lazy(call->reader, object_of_items(OBJECT_LIST, items), laziness);
    identity_link(call->reader, iterator, object_of_items(OBJECT_TUPLE, &lazy));
    return iterator;
}

/* With a true variant it is `map`. */
static Object call_zip(ScriptCall *call) {
    ObjectList sequences = {0}, rows = {0};
    size_t count = call->rest.count ? SIZE_MAX : 0;
    OBJECT_FOR_EACH (given, call->rest) {
        Object sequence = as_sequence(call->reader, *given);
        count = sequence.count < count ? sequence.count : count;
        push(call, &sequences, sequence);
    }
    for (size_t i = 0; i < count; i++) {
        ObjectList row = {0};
        LIST_FOR_EACH (sequence, &sequences)
            push(call, &row, sequence->items[i]);
        push(call, &rows,
             call->variant ? invoke(call->reader, call->arguments[0], LIST_ITEMS(&row))
                           : object_of_items(OBJECT_TUPLE, &row));
    }
    Object result = iterator_over(call, &rows, call->rest, call->variant ? LAZY_GENERATOR : LAZY_ITERATOR);
    if (call->variant)
        identity_link(
            call->reader, result,
            object_sequence(call->reader, OBJECT_TUPLE, OBJECTS(call->arguments[0], *result.identity->linked)));
    return result;
}

static Object call_enumerate(ScriptCall *call) {
    Object items = as_sequence(call->reader, call->arguments[0]);
    WideInteger number = call->arguments[1].kind ? as_integer(call->reader, call->arguments[1]) : 0;
    ObjectList pairs = {0};
    for (size_t i = 0; i < items.count; i++)
        push(call, &pairs,
             object_sequence(call->reader, OBJECT_TUPLE, OBJECTS(object_integer(number + i), items.items[i])));
    return iterator_over(call, &pairs, object_sequence(call->reader, OBJECT_TUPLE, &items, 1), LAZY_ITERATOR);
}

static Object call_reversed(ScriptCall *call) {
    Object backward =
        object_sequence(call->reader, OBJECT_SLICE, OBJECTS(NONE_OBJECT, NONE_OBJECT, object_integer(-1)));
    Object items = operate_subscript(call->reader, as_sequence(call->reader, call->arguments[0]), backward);
    items.kind = OBJECT_LIST;
    return identity_make_lazy(call->reader, items, LAZY_ITERATOR);
}

enum { VIEW_KEYS, VIEW_VALUES, VIEW_ITEMS };

static Object call_view(ScriptCall *call) {
    Object dictionary = call->arguments[0];
    if (dictionary.kind != OBJECT_DICTIONARY)
        object_fail(call->reader, dictionary, "a dictionary");
    ObjectList items = {0};
    for (size_t i = 0; i < dictionary.count; i += 2)
        push(call, &items,
             call->variant == VIEW_ITEMS ? object_sequence(call->reader, OBJECT_TUPLE, dictionary.items + i, 2)
                                         : dictionary.items[i + (size_t)call->variant]);
    return identity_make_lazy(call->reader, object_of_items(OBJECT_LIST, &items), LAZY_VIEW);
}

/* The variant says whether it is a suffix. */
static Object call_affix(ScriptCall *call) {
    const char *text = as_text(call->reader, call->arguments[0]), *affix = as_text(call->reader, call->arguments[1]);
    return object_bool(call->variant ? text_ends_with(text, affix) : text_starts_with(text, affix));
}

static Object call_replace(ScriptCall *call) {
    const char *at = as_text(call->reader, call->arguments[0]), *old = as_text(call->reader, call->arguments[1]);
    const char *replacement = as_text(call->reader, call->arguments[2]);
    Text text = {.arena = call->context->arena};
    if (!*old)
        FAIL(call->reader, call->arguments[1].location, "the text to replace must not be empty");
    for (const char *found; (found = strstr(at, old)); at = found + strlen(old)) {
        reader_spend(call->reader, 1 + strlen(replacement) / 16);
        text_write(&text, at, (size_t)(found - at));
        text_append(&text, replacement);
    }
    text_append(&text, at);
    reader_spend(call->reader, text.size / 16);
    return object_string(text_string(&text));
}

static Object call_getattr(ScriptCall *call) {
    const char *name = as_text(call->reader, call->arguments[1]);
    return object_attribute(call->reader, call->arguments[0], context_intern_string(call->context, name));
}

static Object call_first(ScriptCall *call) {
    return call->arguments[0];
}

static Object call_copy(ScriptCall *call) {
    Object copy = call->arguments[0];
    if (copy.kind != OBJECT_LIST && copy.kind != OBJECT_DICTIONARY && copy.kind != OBJECT_ARRAY)
        object_fail(call->reader, copy, "a list, a dictionary or an array");
    copy.identity = NULL;
    return copy;
}

/* A test's parameter has its first value. With a true variant, several arguments are one value. */
static Object call_test_parameter(ScriptCall *call) {
    Object named = call_keyword(call, "by_dict");
    if (named.kind == OBJECT_DICTIONARY && named.count)
        return named.items[1];
    return call->rest.count > 1 && call->variant ? call->rest
                                                 : operate_subscript(call->reader, call->rest, object_integer(0));
}

static Object call_meta_var(ScriptCall *call) {
    return object_sequence(call->reader, OBJECT_META, call->arguments, 1);
}

const Builtin PYTHON_BUILTINS[] = {
    {"range", "start | stop step annotations", call_range, 0},
    {"len", "sequence", call_len, 0},
    {"tuple", "| sequence", call_sequence, OBJECT_TUPLE},
    {"list", "| sequence", call_sequence, OBJECT_LIST},
    {"dict", "**", call_dict, 0},
    {"float", "x", call_float, 0},
    {"int", "x", call_int, BY_TRUNC},
    {"round", "x", call_int, BY_ROUND},
    {"bool", "x", call_bool, 0},
    {"str", "x", call_str, 0},
    {"abs", "x", call_abs, 0},
    {"pow", "base exp", call_operator, TOKEN_DOUBLE_STAR},
    {"min", "*", call_extreme, NODE_MINIMUM},
    {"max", "*", call_extreme, NODE_MAXIMUM},
    {"sum", "sequence | start", call_total, TOKEN_PLUS},
    {"any", "sequence", call_any, true},
    {"all", "sequence", call_any, false},
    {"zip", "*", call_zip, false},
    {"map", "function *", call_zip, true},
    {"enumerate", "sequence | start", call_enumerate, 0},
    {"reversed", "sequence", call_reversed, 0},
    {"dict.keys", "self", call_view, VIEW_KEYS},
    {"dict.values", "self", call_view, VIEW_VALUES},
    {"dict.items", "self", call_view, VIEW_ITEMS},
    {"dict.copy", "self", call_copy, 0},
    {"object.copy", "self", call_copy, 0},
    {"np.ndarray.copy", "self", call_copy, 0},
    {"str.format", "self * **", string_format, 0},
    {"getattr", "object name", call_getattr, 0},
    {"str.replace", "self old new", call_replace, 0},
    {"str.startswith", "self prefix", call_affix, false},
    {"str.endswith", "self suffix", call_affix, true},
    {"math.floor", "x", call_int, BY_FLOOR},
    {"math.ceil", "x", call_int, BY_CEIL},
    {"math.sqrt", "x", call_math, OF_SQRT},
    {"math.exp", "x", call_math, OF_EXP},
    {"math.log", "x", call_math, OF_LOG},
    {"math.log2", "x", call_math, OF_LOG2},
    {"math.log10", "x", call_math, OF_LOG10},
    {"math.sin", "x", call_math, OF_SIN},
    {"math.cos", "x", call_math, OF_COS},
    {"math.tanh", "x", call_math, OF_TANH},
    {"math.prod", "sequence | start", call_total, TOKEN_STAR},
    {"math.pi", NULL, math_constant, IS_PI},
    {"math.e", NULL, math_constant, IS_E},
    {"math.inf", NULL, math_constant, IS_INFINITY},
    {"math.nan", NULL, math_constant, IS_NAN},
    {"operator.add", "a b", call_operator, TOKEN_PLUS},
    {"operator.mul", "a b", call_operator, TOKEN_STAR},
    {"functools.reduce", "function sequence | initial", call_reduce, 0},
    {"pytest.param", "* **", call_test_parameter, true},
    {"tvm.testing.parameter", "* **", call_test_parameter, false},
    {"tvm.testing.parameters", "* **", call_test_parameter, false},
    {"tvm.runtime.convert", "value", call_first, 0},
    {"tvm.runtime.tensor", "array", call_first, 0},
    {"I.meta_var", "value", call_meta_var, 0},
    {0},
};
