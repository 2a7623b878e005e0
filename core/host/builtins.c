/* The operators that have no stages: views, allocations, questions about tensors, effects and packed calls. */
#include "core/host/trace.h"

#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/operators/operator.h"
#include "core/passes/passes.h"

#include <stdlib.h>
#include <string.h>

/* Operands by position, in the order of TVM's signatures. */
static TracedValue *argument(Trace *trace, const Node *call, size_t index) {
    return trace_atom(trace, APPLY_ARGUMENTS + index < call->count ? call->operands[APPLY_ARGUMENTS + index] : NULL);
}

static TracedValue *argument_of_kind(Trace *trace, const Node *call, size_t index, ValueClass kind) {
    static const char *const KINDS[] = {"a tensor", "a shape", "a scalar", "a tuple"};
    TracedValue *value = argument(trace, call, index);
    if (value->kind != kind)
        CONTEXT_FAIL(trace->context, "argument %zu of R.%s must be %s", index + 1,
                     call->operands[APPLY_CALLEE]->value.text, KINDS[kind]);
    return value;
}

static Node *index_argument(Trace *trace, const Node *call, size_t index) {
    if (value_is_none(argument(trace, call, index)))
        return make_index(trace->context, 0);
    return value_index(trace, argument_of_kind(trace, call, index, VALUE_IS_SCALAR));
}

static DataType dtype_argument(Trace *trace, const Node *call, size_t index) {
    TracedValue *value = argument(trace, call, index);
    DataType dtype = DTYPE_VOID;
    if (value_is_none(value))
        return dtype;
    if (value->kind == VALUE_IS_LITERAL && value->node->kind == NODE_DTYPE)
        return value->node->dtype;
    if (value->kind != VALUE_IS_LITERAL || !dtype_parse(value->node->value.text, &dtype))
        CONTEXT_FAIL(trace->context, "the dtype of R.%s must be known when the library is built",
                     call->operands[APPLY_CALLEE]->value.text);
    dtype_require_computable(trace->context, dtype);
    return dtype;
}

static Node *shape_argument(Trace *trace, const Node *call, size_t index) {
    Node *shape = argument_of_kind(trace, call, index, VALUE_IS_SHAPE)->node;
    if (!shape)
        CONTEXT_FAIL(trace->context, "the shape's length must be known; state it with R.match_cast");
    return shape;
}

static TracedValue *nothing(Trace *trace, const Node *call) {
    (void)call;
    return value_create(trace, VALUE_IS_TUPLE, NULL);
}

static TracedValue *null_value(Trace *trace, const Node *call) {
    (void)call;
    return trace_atom(trace, NULL);
}

static TracedValue *identity(Trace *trace, const Node *call) {
    return argument(trace, call, 0);
}

/* Memory */

static TracedValue *view_of(Trace *trace, const TracedValue *source, Node *shape, DataType dtype, Node *offset) {
    Context *context = trace->context;
    TracedValue *view = value_copy(trace, source);
    view->is_view = true;
    view->node = shape ? shape : view->node;
    view->dtype = dtype_is_void(dtype) ? view->dtype : dtype;
    view->offset = simplify(context, PLUS(view->offset, offset));
    for (size_t i = 0; shape && i < shape->count; i++)
        trace_check(trace, TENON_CHECK_CONDITION, AT_LEAST(shape->operands[i], 0), "a view has the negative size {}",
                    &shape->operands[i], 1);
    Node *bytes = value_bytes(trace, view), *available = value_bytes(trace, source);
    Node *fits = AND(AT_LEAST(offset, 0), AT_MOST(PLUS(offset, bytes), available));
    trace_check(trace, TENON_CHECK_CONDITION, fits,
                "a view of {} bytes at offset {} lies outside its source of {} bytes", NODES(bytes, offset, available));
    return view;
}

static TracedValue *view(Trace *trace, const Node *call) {
    Node *shape = value_is_none(argument(trace, call, 1)) ? NULL : shape_argument(trace, call, 1);
    return view_of(trace, argument_of_kind(trace, call, 0, VALUE_IS_TENSOR), shape, dtype_argument(trace, call, 2),
                   index_argument(trace, call, 3));
}

static TracedValue *allocate_tensor(Trace *trace, const Node *call) {
    return trace_allocate(trace, dtype_argument(trace, call, 1), shape_argument(trace, call, 0), NULL);
}

/* The shape counts bytes if it has one size, and else elements of the dtype. */
static TracedValue *allocate_storage(Trace *trace, const Node *call) {
    Node *shape = shape_argument(trace, call, 0);
    DataType dtype = shape->count == 1 ? DTYPE_UINT(8) : type_of(trace->context, (Node *)call)->dtype;
    for (size_t i = APPLY_ARGUMENTS; dtype_is_void(dtype) && i < call->count; i++)
        dtype = node_is(call->operands[i], NODE_DTYPE) ? call->operands[i]->dtype : dtype;
    return trace_allocate(trace, dtype_is_void(dtype) ? DTYPE_UINT(8) : dtype, shape, NULL);
}

static TracedValue *tensor_in_storage(Trace *trace, const Node *call) {
    return view_of(trace, argument_of_kind(trace, call, 0, VALUE_IS_TENSOR), shape_argument(trace, call, 2),
                   dtype_argument(trace, call, 3), index_argument(trace, call, 1));
}

/* Shapes, and the fields of tensors */

static TracedValue *shape_of(Trace *trace, const Node *call) {
    const TracedValue *tensor = argument_of_kind(trace, call, 0, VALUE_IS_TENSOR);
    TracedValue *shape = value_create(trace, VALUE_IS_SHAPE, tensor->node);
    shape->record = tensor->record;
    return shape;
}

static TracedValue *tensor_to_scalar(Trace *trace, const Node *call) {
    return trace_read(trace, argument(trace, call, 0), VALUE_IS_SCALAR, "a scalar");
}

static TracedValue *tensor_to_shape(Trace *trace, const Node *call) {
    return trace_read(trace, argument(trace, call, 0), VALUE_IS_SHAPE, "a shape");
}

static TracedValue *field(Trace *trace, const Node *call, Node *number) {
    Node *cast = CAST(call->operands[APPLY_TYPE]->dtype, number);
    return value_create(trace, VALUE_IS_SCALAR, simplify(trace->context, cast));
}

static TracedValue *dtype_field(Trace *trace, const Node *call, DataTypeField which) {
    return field(trace, call, value_dtype_field(trace, argument_of_kind(trace, call, 0, VALUE_IS_TENSOR), which));
}

static TracedValue *dtype_code(Trace *trace, const Node *call) {
    return dtype_field(trace, call, DTYPE_FIELD_CODE);
}

static TracedValue *dtype_bits(Trace *trace, const Node *call) {
    return dtype_field(trace, call, DTYPE_FIELD_BITS);
}

static TracedValue *dtype_lanes(Trace *trace, const Node *call) {
    return dtype_field(trace, call, DTYPE_FIELD_LANES);
}

static TracedValue *rank(Trace *trace, const Node *call) {
    return field(trace, call, value_rank(trace, argument_of_kind(trace, call, 0, VALUE_IS_TENSOR)));
}

/* The product of the sizes whose axis is EQUAL to the call's, which is that size, or GREATER, which is the stride. */
static TracedValue *sizes_at_axis(Trace *trace, const Node *call, NodeKind comparison) {
    Context *context = trace->context;
    const TracedValue *tensor = argument_of_kind(trace, call, 0, VALUE_IS_TENSOR);
    Node *axis = index_argument(trace, call, 1), *count = value_rank(trace, tensor), *one = make_index(context, 1);
    Node *exists = AND(AT_LEAST(axis, 0), LESS(axis, count));
    trace_check(trace, TENON_CHECK_CONDITION, exists, "a tensor of rank {} has no axis {}", NODES(count, axis));
    Node *product = one;
    for (int i = 0; i < (tensor->node ? (int)tensor->node->count : TENON_MAXIMUM_RANK); i++) {
        Node *counts = AND(BINARY(comparison, make_index(context, i), axis), GREATER(count, i));
        product = TIMES(product, SELECT(counts, value_dimension(trace, tensor, i), one));
    }
    return field(trace, call, product);
}

static TracedValue *size(Trace *trace, const Node *call) {
    return sizes_at_axis(trace, call, NODE_EQUAL);
}

static TracedValue *stride(Trace *trace, const Node *call) {
    return sizes_at_axis(trace, call, NODE_GREATER);
}

static TracedValue *byte_offset(Trace *trace, const Node *call) {
    return field(trace, call, argument_of_kind(trace, call, 0, VALUE_IS_TENSOR)->offset);
}

static TracedValue *element_offset(Trace *trace, const Node *call) {
    const TracedValue *tensor = argument_of_kind(trace, call, 0, VALUE_IS_TENSOR);
    return field(trace, call, OVER(tensor->offset, value_element_bytes(trace, tensor)));
}

/* Effects */

/* Appends a value to an event's text, with `{}` and an operand for each part that only the call knows. */
static void show(Trace *trace, Event *event, Text *text, const TracedValue *value) {
    value_limit(trace, ++trace->new_values);
    if (value_is_leaf(value)) {
        text_append(text, "{}");
        event_add_value(trace, event, value);
    } else if (value->kind == VALUE_IS_TUPLE) {
        text_append(text, "(");
        for (size_t i = 0; i < value->items.count; i++) {
            text_append(text, i ? ", " : "");
            show(trace, event, text, value->items.items[i]);
        }
        text_append(text, ")");
    } else if (value->kind == VALUE_IS_LITERAL && value->node) {
        bool is_dtype = value->node->kind == NODE_DTYPE;
        text_append(text, trace_quote(trace, is_dtype ? dtype_name(value->node->dtype).text : value->node->value.text));
    } else {
        text_append(text, value->kind == VALUE_IS_LITERAL ? "None" : "<function>");
    }
}

/* Python's `str.format`, less its format specifications; an empty format puts `separator` between the values. */
static void format_values(Trace *trace, Event *event, const char *start, const TracedValue *format, TracedValues values,
                          const char *separator) {
    Text text = {.arena = trace->arena};
    text_append(&text, start);
    const char *at =
        format->kind == VALUE_IS_LITERAL && node_is(format->node, NODE_STRING) ? format->node->value.text : "";
    text_append(&text, *start && (*at || values.count) ? ": " : "");
    for (size_t i = 0; !*at && i < values.count; i++) {
        text_append(&text, i ? separator : "");
        show(trace, event, &text, values.items[i]);
    }
    for (size_t next = 0; *at; at++) {
        const char *close = *at == '{' && at[1] != '{' ? strchr(at, '}') : NULL;
        if (!close) {
            at += (*at == '{' || *at == '}') && at[1] == *at;
            text_write(&text, *at == '{' ? "{{" : at, *at == '{' ? 2 : 1);
            continue;
        }
        size_t index = at[1] >= '0' && at[1] <= '9' ? strtoul(at + 1, NULL, 10) : next++;
        if (index >= values.count)
            CONTEXT_FAIL(trace->context, "the format has more placeholders than the %zu values given", values.count);
        show(trace, event, &text, values.items[index]);
        at = close;
    }
    event->text = text_string(&text);
}

static TracedValues as_list(Trace *trace, TracedValue *value) {
    TracedValues list = value->kind == VALUE_IS_TUPLE ? value->items : (TracedValues){0};
    if (value->kind != VALUE_IS_TUPLE && !value_is_none(value))
        LIST_PUSH(trace->arena, &list, value);
    return list;
}

static TracedValue *print(Trace *trace, const Node *call) {
    TracedValues values = as_list(trace, argument(trace, call, 0));
    format_values(trace, trace_event(trace, TENON_ACTION_PRINT, 0), "", argument(trace, call, 1), values, " ");
    return nothing(trace, call);
}

static TracedValue *assertion(Trace *trace, const Node *call) {
    Node *condition = trace_condition(trace, argument(trace, call, 0));
    TracedValues values = as_list(trace, argument(trace, call, 1));
    Event *check = trace_event(trace, TENON_ACTION_CHECK, TENON_CHECK_CONDITION);
    event_add_scalar(trace, check, condition);
    event_add_scalar(trace, check, make_bool(trace->context, true));
    format_values(trace, check, "assertion failed", argument(trace, call, 2), values, ", ");
    return nothing(trace, call);
}

static TracedValue *random_key(Trace *trace, const Node *call) {
    (void)call;
    TracedValue *key = trace_allocate(trace, DTYPE_INDEX, make_shape(trace->context, NULL, 0), NULL);
    event_add_address(trace, trace_event(trace, TENON_ACTION_DRAW, 0), key->storage, key->offset);
    trace->assembly->program->draws = true;
    return key;
}

/* Calls */

static TracedValue *make_closure(Trace *trace, const Node *call) {
    TracedValue *closure = value_copy(trace, argument(trace, call, 0));
    closure->items = as_list(trace, argument(trace, call, 1));
    return closure;
}

static TracedValue *invoke(Trace *trace, const Node *call) {
    return trace_call(trace, argument(trace, call, 0), as_list(trace, argument(trace, call, 1)),
                      call->operands[APPLY_TYPE]);
}

static TracedValue *invoke_in_place(Trace *trace, const Node *call) {
    const TracedValue *callee = argument(trace, call, 0);
    if (!node_is(callee->node, NODE_EXTERN))
        return invoke(trace, call);
    return trace_external(trace, callee->node->value.text, as_list(trace, argument(trace, call, 1)),
                          call->operands[APPLY_TYPE], operator_argument(trace->context, call, "inplace_indices"));
}

static const struct {
    const char *name;
    TracedValue *(*trace)(Trace *trace, const Node *call);
} BUILTINS[] = {
    {"memory.view", view},
    {"memory.ensure_zero_offset", identity},
    {"builtin.alloc_tensor", allocate_tensor},
    {"memory.alloc_storage", allocate_storage},
    {"vm.alloc_storage", allocate_storage},
    {"memory.alloc_tensor", tensor_in_storage},
    {"vm.alloc_tensor", tensor_in_storage},
    {"memory.kill_storage", nothing},
    {"memory.kill_tensor", nothing},
    {"vm.kill_object", nothing},
    {"null_value", null_value},
    {"shape_of", shape_of},
    {"tensor_to_scalar", tensor_to_scalar},
    {"tensor_to_shape", tensor_to_shape},
    {"inspect.tensor_dtype_code", dtype_code},
    {"inspect.tensor_dtype_bits", dtype_bits},
    {"inspect.tensor_dtype_lanes", dtype_lanes},
    {"inspect.tensor_ndim", rank},
    {"inspect.tensor_shape_i", size},
    {"inspect.tensor_stride_i", stride},
    {"inspect.tensor_byte_offset", byte_offset},
    {"inspect.tensor_elem_offset", element_offset},
    {"print", print},
    {"assert_op", assertion},
    {"random_key", random_key},
    {"make_closure", make_closure},
    {"invoke_closure", invoke},
    {"invoke_pure_closure", invoke},
    {"call_dps_packed", invoke},
    {"call_pure_packed", invoke},
    {"call_builtin_with_ctx", invoke},
    {"call_inplace_packed", invoke_in_place},
};

TracedValue *trace_builtin(Trace *trace, Node *call) {
    const char *name = call->operands[APPLY_CALLEE]->value.text;
    for (size_t i = 0; i < COUNT_OF(BUILTINS); i++)
        if (!strcmp(name, BUILTINS[i].name))
            return BUILTINS[i].trace(trace, call);
    CONTEXT_FAIL(trace->context, "R.%s cannot be compiled here", name);
}
