/* The first compilation in a process spends some milliseconds on LLVM's page faults and on tables that it builds once.
 * This kernel takes the paths that most scheduled ones take. */
#include "core/script/read.h"
#include "targets/lower/common.h"
#include "targets/target.h"

static const char KERNEL[] = "@T.prim_func\n"
                             "def main(A: T.Buffer((64, 64), 'float32'), B: T.Buffer((64, 64), 'float32')):\n"
                             "    for i in T.parallel(64):\n"
                             "        sums = T.alloc_buffer((16,), 'float32')\n"
                             "        sums[0:16] = T.Broadcast(T.float32(0), 16)\n"
                             "        for k in range(64):\n"
                             "            sums[0:16] = sums[0:16] + T.Broadcast(A[i, k], 16) * A[k, 0:16]\n"
                             "        for j in T.vectorized(16):\n"
                             "            B[i, j] = T.max(sums[j], T.float32(1))\n";

static void compile_kernel(void *state) {
    Context *context = state;
    ScriptInput input = {.path = "rehearsal.py", .text = {KERNEL, sizeof KERNEL - 1}};
    Node *module = script_read(context, &(ScriptRequest){.inputs = &input, .input_count = 1}).module;
    Node *function = node_collect(context, module, NODE_PRIM_FUNC).items[0];
    Target host = {.kind = TARGET_LLVM};
    target_resolve(context->diagnostics, &host);
    Unit unit = {with_attribute(context, function, ATTRIBUTE_SCHEDULED, make_bool(context, true)), .symbol = "unit"};
    target_generate(context, &host, &unit, OUTPUT_OBJECT);
}

bool target_rehearse(void) {
    Diagnostics *diagnostics = diagnostics_create(arena_create());
    bool compiled = diagnostics_protect(diagnostics, compile_kernel, context_create(diagnostics));
    arena_destroy(diagnostics->arena);
    return compiled;
}
