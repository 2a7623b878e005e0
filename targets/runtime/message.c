/* Messages and printed values, written without the C library. */
#include "targets/runtime/runtime.h"

/* As NumPy does, a larger tensor shows only the ends of each dimension. */
enum { TENON_MOST_SHOWN = 1000, TENON_SHOWN_AT_ENDS = 3 };

static void tenon_write_byte(TenonText *text, char byte) {
    if (text->size + 1 == text->capacity && text->drain) {
        text->drain(text->data, text->size);
        text->size = 0;
    }
    if (text->size + 1 < text->capacity)
        text->data[text->size++] = byte;
    text->data[text->size] = 0;
}

static void tenon_write_string(TenonText *text, const char *string) {
    while (*string)
        tenon_write_byte(text, *string++);
}

static void tenon_write_digits(TenonText *text, uint64_t number) {
    if (number >= 10)
        tenon_write_digits(text, number / 10);
    tenon_write_byte(text, (char)('0' + number % 10));
}

static void tenon_write_integer(TenonText *text, int64_t number) {
    tenon_write_string(text, number < 0 ? "-" : "");
    tenon_write_digits(text, number < 0 ? -(uint64_t)number : (uint64_t)number);
}

static void tenon_write_dtype(TenonText *text, int32_t dtype) {
    static const char *const names[] = {"int", "uint", "float", "handle", "bfloat", "unknown", "bool"};
    int32_t code = tenon_code(dtype), lanes = tenon_lanes(dtype);
    tenon_write_string(text, code <= TENON_BOOL ? names[code] : "unknown");
    if (code != TENON_BOOL)
        tenon_write_integer(text, tenon_bits(dtype));
    if (lanes != 1)
        tenon_write(text, "x%d", (int64_t)lanes);
}

static void tenon_write_sizes(TenonText *text, const TenonValue *value) {
    tenon_write_byte(text, '(');
    for (int32_t i = 0; i < value->rank; i++)
        tenon_write(text, i ? ", %d" : "%d", value->sizes[i]);
    tenon_write_string(text, value->rank == 1 ? ",)" : ")");
}

TENON_INTERNAL void tenon_write_list(TenonText *text, const char *format, va_list arguments) {
    text->data[text->size] = 0;
    for (; *format; format++) {
        switch (*format == '%' ? *++format : 0) {
        case 's': tenon_write_string(text, va_arg(arguments, const char *)); break;
        case 'd': tenon_write_integer(text, va_arg(arguments, int64_t)); break;
        case 't': tenon_write_dtype(text, va_arg(arguments, int32_t)); break;
        case 'v': tenon_write_sizes(text, va_arg(arguments, const TenonValue *)); break;
        default: tenon_write_byte(text, *format);
        }
    }
}

TENON_INTERNAL void tenon_write(TenonText *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    tenon_write_list(text, format, arguments);
    va_end(arguments);
}

static void tenon_write_scalar(TenonText *text, int32_t dtype, TenonWord scalar) {
    int32_t code = tenon_code(dtype), bits = tenon_bits(dtype);
    char digits[TENON_FLOAT_BYTES];
    if (tenon_is_float(dtype)) {
        tenon_spell_float(digits, scalar.real, bits == 64 ? 15 : bits == 32 ? 7 : 4);
        tenon_write_string(text, digits);
    } else if (code == TENON_BOOL) {
        tenon_write_string(text, scalar.integer ? "True" : "False");
    } else if (code == TENON_INT) {
        tenon_write_integer(text, scalar.integer);
    } else {
        tenon_write_digits(text, (uint64_t)scalar.integer);
    }
}

/* Writes the part of a tensor that has dimensions from `axis` on, and is number `part` of its kind. */
static void tenon_write_part(TenonActivation *active, TenonText *text, const TenonValue *tensor, int32_t axis,
                             int64_t part) {
    if (axis == tensor->rank) {
        TenonWord element = {0};
        int64_t bytes = tenon_element_bytes(tensor->dtype);
        tenon_read(active, &element, (char *)tenon_address(tensor->data) + part * bytes, bytes < 8 ? bytes : 8);
        tenon_write_scalar(text, tensor->dtype, tenon_element(tensor->dtype, &element, 0));
        return;
    }
    int64_t size = tenon_value_count(tensor) ? tensor->sizes[axis] : 0;
    bool is_cut = tenon_value_count(tensor) > TENON_MOST_SHOWN && size - TENON_SHOWN_AT_ENDS > TENON_SHOWN_AT_ENDS;
    tenon_write_byte(text, '[');
    for (int64_t i = 0; i < size; i++) {
        tenon_write_string(text, i ? " " : "");
        if (is_cut && i == TENON_SHOWN_AT_ENDS) {
            tenon_write_string(text, "... ");
            i = size - TENON_SHOWN_AT_ENDS;
        }
        tenon_write_part(active, text, tensor, axis + 1, part * size + i);
    }
    tenon_write_byte(text, ']');
}

TENON_INTERNAL void tenon_write_step(TenonActivation *active, TenonText *text, const TenonWord *operands,
                                     const TenonWord *end) {
    text->data[text->size] = 0;
    for (const char *at = active->head.place.note->text; *at; at++) {
        bool is_value = at[0] == '{' && at[1] == '}' && operands != end;
        at += *at == '{';
        if (!is_value) {
            tenon_write_byte(text, *at);
            continue;
        }
        TenonValue value = tenon_next_value(&operands);
        if (value.kind == TENON_KIND_TENSOR)
            tenon_write_part(active, text, &value, 0, 0);
        else if (value.kind == TENON_KIND_SHAPE)
            tenon_write_sizes(text, &value);
        else
            tenon_write_scalar(text, value.dtype, value.data);
    }
}

/* Writes where a failure happened: the function, the line of the call, and then the line within the PrimFunc that it
 * called. */
static void tenon_write_place(TenonText *text, const TenonFunction *function, TenonPlace place, bool has_line) {
    const TenonSite *site = NULL;
    for (int32_t i = 0; place.site && i < place.kernel->site_count && place.kernel->sites[i].site <= place.site; i++)
        site = place.kernel->sites[i].file ? &place.kernel->sites[i] : NULL;
    tenon_write(text, "%s: ", place.note ? place.note->function : function->name);
    bool has_call = place.note && place.note->file, is_in_own_kernel = site && function->is_kernel;
    if (has_line && has_call && !is_in_own_kernel)
        tenon_write(text, place.note->line ? "%s:%d: " : "%s: ", place.note->file, (int64_t)place.note->line);
    if (site && !function->is_kernel)
        tenon_write(text, "%s: ", place.kernel->name);
    if (site)
        tenon_write(text, "%s:%d: ", site->file, (int64_t)site->line);
}

TENON_INTERNAL void tenon_mark_cut(TenonText *text) {
    if (text->size + 1 < text->capacity)
        return;
    text->size = text->capacity - sizeof "...";
    while (text->size && (text->data[text->size] & 0xC0) == 0x80)
        text->size--;
    tenon_write_string(text, "...");
}

TENON_INTERNAL int32_t tenon_fail_at(const TenonActivation *active, TenonPlace place, int32_t status,
                                     const char *reason) {
    TenonCall *call = active->call;
    tenon_lock(call);
    if (!call->status) {
        call->status = status;
        TenonText text = {.data = call->message, .capacity = sizeof call->message};
        tenon_write_place(&text, active->function, place, status != TENON_BAD_ARGUMENT);
        tenon_write(&text, "%s", reason);
        tenon_mark_cut(&text);
    }
    tenon_unlock(call);
    return status;
}

TENON_INTERNAL int32_t tenon_fail(const TenonActivation *active, int32_t status, const char *format, ...) {
    char reason[TENON_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    tenon_write_list(&(TenonText){.data = reason, .capacity = sizeof reason}, format, arguments);
    va_end(arguments);
    return tenon_fail_at(active, active->head.place, status, reason);
}

TENON_INTERNAL int32_t tenon_fail_memory(const TenonActivation *active, int64_t bytes) {
    return tenon_fail(active, TENON_OUT_OF_MEMORY, "out of memory: cannot allocate %d bytes", bytes);
}

TENON_INTERNAL int32_t tenon_relay(const TenonActivation *active, int32_t status) {
    const TenonSession *session = &active->call->session;
    TenonPlace place = session->failed_at.note ? session->failed_at : active->head.place;
    return status ? tenon_fail_at(active, place, status, session->reason) : TENON_OK;
}
