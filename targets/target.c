/* The way from a unit to its code, for each kind of target. */
#include "targets/target.h"

#include "core/host/program.h"
#include "core/passes/passes.h"
#include "targets/c/emit.h"
#include "targets/cpu/schedule.h"
#include "targets/cuda/cuda.h"
#include "targets/llvm/native.h"
#include "targets/lower/common.h"
#include "targets/lower/lower.h"

#include <string.h>

static const char *const KIND_NAMES[] = {[TARGET_LLVM] = "llvm", [TARGET_C] = "c", [TARGET_CUDA] = "cuda"};

const char *target_kind_name(TargetKind kind) {
    return KIND_NAMES[kind];
}

bool target_kind_parse(const char *name, TargetKind *kind) {
    for (size_t i = 0; i < COUNT_OF(KIND_NAMES); i++)
        if (!strcmp(name, KIND_NAMES[i])) {
            *kind = (TargetKind)i;
            return true;
        }
    return false;
}

const char *target_identity(Arena *arena, const Target *target) {
    const char *gpus = target->kind == TARGET_CUDA ? target->cuda_architectures : NULL;
    return text_format(arena, "--target %s --triple %s --cpu %s%s%s%s%s%s%s", target_kind_name(target->kind),
                       target->triple, target->cpu, gpus ? " --cuda-arch " : "", gpus ? gpus : "",
                       target->checked ? " --checked" : "", target->checked_all ? " --checked-all" : "",
                       target->debug ? " -g" : "", target->plain ? " --plain" : "");
}

json_t *target_to_json(Arena *arena, const Target *target) {
    return json_owned(arena, json_pack("{s:s, s:s, s:s, s:s*, s:b, s:b, s:b, s:b}", "target",
                                       target_kind_name(target->kind), "triple", target->triple, "cpu", target->cpu,
                                       "cuda", target->cuda_architectures, "checked", target->checked, "checked_all",
                                       target->checked_all, "debug", target->debug, "plain", target->plain));
}

Target target_from_json(Diagnostics *diagnostics, const json_t *description) {
    Target target = {.triple = json_field(description, "triple"),
                     .cpu = json_field(description, "cpu"),
                     .cuda_architectures = json_string_value(json_object_get(description, "cuda")),
                     .checked = json_is_true(json_object_get(description, "checked")),
                     .checked_all = json_is_true(json_object_get(description, "checked_all")),
                     .debug = json_is_true(json_object_get(description, "debug")),
                     .plain = json_is_true(json_object_get(description, "plain"))};
    if (!target_kind_parse(json_field(description, "target"), &target.kind))
        diagnostics_fail(diagnostics, NO_LOCATION, "a unit's description is damaged");
    target_resolve(diagnostics, &target);
    return target;
}

const char *target_c_options(Arena *arena, const Target *target) {
    bool is_x86 = target->platform.architecture == ARCHITECTURE_X86_64;
    bool names_level = target->platform.system->format == FORMAT_ELF || target->platform.system->format == FORMAT_COFF;
    return text_format(arena, "-std=c11 -O2 -fno-math-errno -ffp-contract=off %s%s %s%s", names_level ? "-march=" : "",
                       !names_level ? ""
                       : is_x86     ? target->baseline
                                    : "armv8-a",
                       platform_c_options(target->platform), target->debug ? " -g" : "");
}

static Node *marked(Context *context, Node *function, const char *key) {
    return with_attribute(context, function, key, make_bool(context, true));
}

/* Host code stays on the host. */
static bool runs_on_gpu(const Target *target, const Node *function) {
    return target->kind == TARGET_CUDA && !node_lookup(function->operands[FUNCTION_ATTRIBUTES], ATTRIBUTE_RUNS_ONCE);
}

Node *target_legalize(Context *context, const Target *target, Node *function) {
    if (runs_on_gpu(target, function))
        return cuda_legalize(context, function);
    if (!node_collect(context, function, NODE_STAGE).count) {
        function = interleave_lines(context, function);
        const Node *promise = node_lookup(function->operands[FUNCTION_ATTRIBUTES], "tirx.noalias");
        return node_is_integer(promise, 1) ? marked(context, function, ATTRIBUTE_DISTINCT) : function;
    }
    function = marked(context, cpu_schedule(context, function, &target->machine), ATTRIBUTE_DISTINCT);
    if (node_collect(context, function, NODE_STAGE).count)
        return expand_stages(context, function);
    return marked(context, function, ATTRIBUTE_SCHEDULED);
}

Bytes target_generate(Context *context, const Target *target, const Unit *unit, OutputKind output) {
    if (output == OUTPUT_C)
        return c_generate(context, target, unit);
    if (runs_on_gpu(target, unit->function))
        return cuda_generate(context, target, unit, output);
    if (output == OUTPUT_PTX)
        return (Bytes){"", 0};
    Lowering lowering = lowering_for(target, unit->function);
    Node *functions = lower_unit(context, unit->function, unit->symbol, NULL, &lowering);
    if (output == OUTPUT_TIR)
        return lower_print(context, functions);
    return native_generate(context, target, unit, functions, output);
}
