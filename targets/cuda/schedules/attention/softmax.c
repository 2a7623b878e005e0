/* A softmax that is taken a few keys at a time. The total and the sums are always relative to the maximum so far:
 *
 *     risen = max(maximum, scores);  decay = exp(maximum - risen)
 *     total = total * decay + sum(exp(scores - risen));  sums = sums * decay + exp(scores - risen) @ values
 */
#include "core/ir/notation.h"
#include "targets/cuda/schedules/attention/attention.h"
#include "targets/lower/lower.h"

#include <math.h>

/* Weights that are rounded to 16 bits can do with the hardware's own exponential. */
static Node *power_of(const Attention *attention, Node *exponent) {
    Context *context = exponent->context;
    if (attention->instruction == plain_dot())
        return exp_of_negative(exponent);
    return make_opaque(context, DEVICE_COMPUTE, exponent->dtype,
                       NODES(make_string(context, "ex2.approx.ftz.f32"), TIMES(exponent, M_LOG2E)));
}

Node *score_of(const Attention *attention, Node *dot, Node *exists) {
    Context *context = exists->context;
    Node *score = attention->dot ? node_replace(context, attention->score, attention->dot, dot) : attention->score;
    return IF_THEN_ELSE(simplify(context, exists), score, -INFINITY);
}

Node *code_raise_maximum(Code *code, const RunningSoftmax *softmax, Team team, Node *score, Node *key) {
    Context *context = code->context;
    Node *risen = code_cell(code, "risen", softmax->maximum);
    if (score)
        code_add(code, make_loop(context, LOOP_UNROLLED, key, make_assignment(context, risen, GREATEST(risen, score))));
    code_combine(code, team, NODE_MAXIMUM, risen);
    Node *decay = code_cell(code, "decay", power_of(softmax->attention, MINUS(softmax->maximum, risen)));
    code_add(code, make_assignment(context, softmax->maximum, risen));
    code_add(code, make_assignment(context, softmax->total, TIMES(softmax->total, decay)));
    return attention_weight(softmax->attention, decay);
}

Node *weigh_scores(const RunningSoftmax *softmax, Node *score, Node *key) {
    Context *context = score->context;
    Code code = {.context = context};
    Node *power = code_cell(&code, "power", power_of(softmax->attention, MINUS(score, softmax->maximum)));
    code_add(&code, make_assignment(context, softmax->total, PLUS(softmax->total, power)));
    code_add(&code, make_assignment(context, score, attention_weight(softmax->attention, power)));
    return make_loop(context, LOOP_UNROLLED, key, code_sequence(&code));
}

Node *attention_result(const RunningSoftmax *softmax, Node *stage, Node *sum) {
    Context *context = stage->context;
    const Attention *attention = softmax->attention;
    stage = node_replace(context, stage, attention->sum, sum);
    stage = node_replace(context, stage, attention->total, softmax->total);
    return node_replace(context, stage, attention->maximum, softmax->maximum);
}
