/* The order of the passes, for a CPU. */
#include "targets/lower/lower.h"

#include "core/host/program.h"
#include "core/ir/verify.h"
#include "core/passes/passes.h"
#include "core/script/print.h"
#include "targets/lower/common.h"
#include "targets/lower/frame.h"

/* As in TVM's C, a script's buffer of this size or more is a workspace. */
enum { LEAST_C_WORKSPACE = 1024 };

Lowering lowering_for(const Target *target, const Node *function) {
    const Node *attributes = function->operands[FUNCTION_ATTRIBUTES];
    bool is_scheduled = node_lookup(attributes, ATTRIBUTE_SCHEDULED);
    bool is_generated = is_scheduled || node_lookup(attributes, ATTRIBUTE_RUNS_ONCE);
    bool is_c = target->kind == TARGET_C;
    return (Lowering){
        .converts_float16 = target->machine.widens_float16,
        .orders_floats = !is_c && target->platform.architecture == ARCHITECTURE_AARCH64,
        .scales_floats = !is_c && target->machine.vector_bytes == AVX512_BYTES,
        .widens_masks = !is_c && is_scheduled && target->machine.vector_bytes == AVX512_BYTES / 2,
        .machine = &target->machine,
        .has_vectors = !is_c || (target->machine.vector_bytes && is_scheduled),
        .writes_c = is_c,
        .checked = is_generated ? is_scheduled && target->checked_all : target->checked || target->checked_all,
        .largest_stack_buffer = is_c && !is_generated ? LEAST_C_WORKSPACE - 1 : INT64_MAX,
    };
}

static Node *lower_structure(UnitLowering *unit, Node *function, const Lowering *lowering) {
    Context *context = unit->context;
    function = VERIFIED(lower_match_buffers(context, function));
    function = VERIFIED(lower_blocks(context, function));
    function = VERIFIED(lower_builtins(context, function));
    /* Later passes use an operand more than once, which must not repeat a call. */
    if (function->summary & HAS_CALL || node_collect(context, function, NODE_LET).count)
        function = VERIFIED(lower_effects(context, function, false));
    if (lowering->checked)
        function = VERIFIED(lower_checks(context, function));
    if (!node_lookup(function->operands[FUNCTION_ATTRIBUTES], ATTRIBUTE_SCHEDULED))
        function = VERIFIED(lower_private_buffers(context, function));
    function = VERIFIED(lower_buffers(context, function));
    if (lowering->has_vectors)
        function = VERIFIED(lower_vectorized_loops(context, function));
    function = VERIFIED(lower_unrolled_loops(context, function));
    if (node_lookup(function->operands[FUNCTION_ATTRIBUTES], ATTRIBUTE_SCHEDULED))
        function = VERIFIED(lower_addresses(context, function, lowering));
    function = VERIFIED_GIVEN(lower_calls(unit, function), unit->frame);
    return VERIFIED_GIVEN(lower_parallel_loops(unit, function), unit->frame);
}

static Node *lower_expressions(const UnitLowering *unit, Node *function, const Lowering *lowering) {
    Context *context = unit->context;
    if (!lowering->has_vectors)
        function = VERIFIED_GIVEN(lower_lanes(context, function, false), unit->frame);
    function = VERIFIED_GIVEN(lower_narrow_floats(context, function, lowering), unit->frame);
    function = VERIFIED_GIVEN(lower_math(context, function, lowering), unit->frame);
    if (lowering->widens_masks)
        function = VERIFIED_GIVEN(lower_masks(context, function), unit->frame);
    function = VERIFIED_GIVEN(lower_arithmetic(context, function, lowering), unit->frame);
    if (lowering->has_vectors && lowering->writes_c)
        function = VERIFIED_GIVEN(lower_lanes(context, function, true), unit->frame);
    function = VERIFIED_GIVEN(lower_effects(context, function, lowering->writes_c), unit->frame);
    return VERIFIED_GIVEN(lower_assertions(unit, function), unit->frame);
}

Node *lower_unit(Context *context, Node *function, const char *symbol, const char *body_name,
                 const Lowering *lowering) {
    UnitLowering unit = {context, make_pointer(context, "frame", DTYPE_UINT(8), SCOPE_FRAME), .symbol = symbol};
    unit.is_unoptimized = node_lookup(function->operands[FUNCTION_ATTRIBUTES], ATTRIBUTE_RUNS_ONCE);
    bool relocates = !lowering->runs_on_device && needs_large_stack(context, function);
    function = lower_structure(&unit, function, lowering);
    /* Only a parameter can promise that nothing overlaps it. */
    if (!body_name && node_lookup(function->operands[FUNCTION_ATTRIBUTES], ATTRIBUTE_DISTINCT) &&
        node_collect(context, function, NODE_FOR).count)
        body_name = text_format(context->arena, "%s_body", symbol);
    const char *name = relocates ? text_format(context->arena, "%s_relocated", symbol) : symbol;
    frame_define(&unit, function, NULL, name, body_name);
    if (relocates)
        frame_define_relocation(&unit, name);
    LIST_FOR_EACH (part, &unit.functions)
        *part = lower_expressions(&unit, lower_storage(&unit, *part, lowering), lowering);
    return make_list(context, LIST_ITEMS(&unit.functions));
}

Bytes lower_print(Context *context, const Node *functions) {
    Text text = {.arena = context->arena};
    NODE_FOR_EACH (function, functions)
        text_print(&text, "%s\n", script_print(context, *function));
    return text_bytes(&text);
}
