/* Reads a prompt's token numbers, and prints the 256 that SmolLM2 goes on with. */
#include "smollm.h"

#include <stdio.h>

enum { LAYERS = 30, HEADS = 3, HEAD_SIZE = 64, VOCABULARY = 49152, LONGEST_PROMPT = 256, NEW_TOKENS = 256 };
enum { ROOM = LONGEST_PROMPT + NEW_TOKENS };

/* The cache has room for all tokens from the start. Each step sees its first rows, and writes only the next one. */
static float keys[LAYERS][HEADS][ROOM][HEAD_SIZE], values[LAYERS][HEADS][ROOM][HEAD_SIZE], scores[VOCABULARY];

static TenonTensor first_rows(void *cache, const int64_t shape[5]) {
    static const int64_t strides[] = {HEADS * ROOM * HEAD_SIZE, HEADS * ROOM * HEAD_SIZE, ROOM * HEAD_SIZE, HEAD_SIZE,
                                      1};
    TenonTensor tensor = tenon_tensor(cache, TENON_FLOAT, 32, 5, shape);
    tensor.strides = strides;
    return tensor;
}

static int64_t best_token(void) {
    int64_t best = 0;
    for (int64_t token = 1; token < VOCABULARY; token++)
        best = scores[token] > scores[best] ? token : best;
    return best;
}

int main(void) {
    int64_t prompt[LONGEST_PROMPT], length = 0, token;
    for (long number; length < LONGEST_PROMPT && scanf("%ld", &number) == 1;)
        prompt[length++] = number;

    int64_t before[] = {LAYERS, 1, HEADS, length, HEAD_SIZE}, after[] = {LAYERS, 1, HEADS, length + 1, HEAD_SIZE};
    TenonTensor tokens = tenon_tensor(prompt, TENON_INT, 64, 2, (int64_t[]){1, length});
    TenonTensor next = smollm_decode_tokens(&token), logits = smollm_decode_result_0(scores);
    TenonTensor old_keys = first_rows(keys, before), old_values = first_rows(values, before);
    TenonTensor new_keys = first_rows(keys, after), new_values = first_rows(values, after);

    int status = smollm_prefill(&tokens, &logits, &old_keys, &old_values, NULL);
    for (int i = 0; i < NEW_TOKENS && status == TENON_OK; i++, before[3]++, after[3]++) {
        token = best_token();
        printf("%ld\n", (long)token);
        status = smollm_decode(&next, &old_keys, &old_values, &logits, &new_keys, &new_values, NULL);
    }
    if (status != TENON_OK)
        fprintf(stderr, "%s\n", smollm_error());
    return status;
}
