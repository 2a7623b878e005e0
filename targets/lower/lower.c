/* The order of the passes, for a CPU. */
#include "targets/lower/lower.h"

#include "core/passes/passes.h"
#include "targets/lower/common.h"
#include "targets/lower/frame.h"
#include "targets/target.h"

static Node *lower_structure(UnitLowering *unit, Node *function, const Lowering *lowering) {
    Context *context = unit->context;
    function = lower_match_buffers(context, function);
    function = lower_blocks(context, function);
    /* Later passes use an operand more than once, which must not repeat a call. */
    if (function->summary & HAS_CALL)
        function = lower_effects(context, function, false);
    if (lowering->checked)
        function = lower_checks(context, function);
    function = lower_buffers(context, function);
    function = lower_unrolled_loops(context, function);
    function = lower_storage(unit, function, lowering);
    function = lower_calls(unit, function);
    return lower_parallel_loops(unit, function);
}

static Node *lower_expressions(const UnitLowering *unit, Node *function, const Lowering *lowering) {
    Context *context = unit->context;
    function = lower_narrow_floats(context, function, lowering);
    function = lower_math(context, function, lowering);
    function = lower_arithmetic(context, function, lowering);
    function = lower_effects(context, function, !lowering->has_vectors);
    return lower_assertions(unit, function);
}

Node *lower_unit(Context *context, Node *function, const char *symbol, const char *body_name,
                 const Lowering *lowering) {
    UnitLowering unit = {context, make_pointer(context, "frame", DTYPE_UINT(8), SCOPE_FRAME), symbol, {0}};
    function = lower_structure(&unit, function, lowering);
    /* Only a parameter can promise that nothing overlaps it. */
    if (!body_name && node_lookup(function->operands[FUNCTION_ATTRIBUTES], ATTRIBUTE_DISTINCT) &&
        node_collect(context, function, NODE_FOR).count)
        body_name = text_format(context->arena, "%s_body", symbol);
    frame_define(&unit, function, NULL, symbol, body_name);
    LIST_FOR_EACH (part, &unit.functions)
        *part = lower_expressions(&unit, *part, lowering);
    return make_list(context, unit.functions.items, unit.functions.count);
}
