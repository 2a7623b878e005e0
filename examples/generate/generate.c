/* Holds a conversation with a language model. Each line of input has the token numbers of the whole conversation so
 * far, and is answered by a line with those of the reply. What a line shares with the earlier ones is not read again.
 */
#include "config.h"
#include "model.h"

#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

/* A long prompt is read in pieces, so that the memory for a step does not depend on the prompt's length. */
enum { CACHES = 2 * LAYERS, PIECE = 256 };

typedef struct {
    int64_t tokens[CONTEXT], ones[CONTEXT], positions[CONTEXT];
    int64_t length; /* Of the tokens. */
    int64_t cached; /* How many of them the caches hold. */

    /* These have room for all tokens from the start. Each step sees their first rows, and writes only its own. */
    float caches[CACHES][HEADS][CONTEXT][HEAD_SIZE];
} Conversation;

static void fail(const char *message) {
    fprintf(stderr, "generate: %s\n", message);
    exit(EXIT_FAILURE);
}

static TenonTensor first_rows(void *cache, const int64_t shape[4]) {
    static const int64_t STRIDES[] = {(int64_t)HEADS * CONTEXT * HEAD_SIZE, (int64_t)CONTEXT * HEAD_SIZE, HEAD_SIZE, 1};
    TenonTensor tensor = tenon_tensor(cache, TENON_FLOAT, 32, 4, shape);
    tensor.strides = STRIDES;
    return tensor;
}

/* A model may give scores for every token, or only for the last. */
static int64_t best_token(const TenonTensor *logits) {
    int64_t vocabulary = logits->shape[2], best = 0;
    const float *scores = (const float *)logits->data + (logits->shape[1] - 1) * vocabulary;
    for (int64_t token = 1; token < vocabulary; token++)
        best = scores[token] > scores[best] ? token : best;
    return best;
}

/* Adds the next `count` tokens to the caches, and returns the one that is most likely to follow. */
static int64_t step(Conversation *talk, int64_t count) {
    int64_t first = talk->cached, total = first + count;
    int64_t before[] = {1, HEADS, first, HEAD_SIZE}, after[] = {1, HEADS, total, HEAD_SIZE};
    TenonTensor past[CACHES], present[CACHES], logits = {0};
    for (int i = 0; i < CACHES; i++) {
        past[i] = first_rows(talk->caches[i], before);
        present[i] = first_rows(talk->caches[i], after);
    }
    TenonTensor tokens = tenon_tensor(talk->tokens + first, TENON_INT, 64, 2, (int64_t[]){1, count});
    TenonTensor mask = tenon_tensor(talk->ones, TENON_INT, 64, 2, (int64_t[]){1, total});
#if TAKES_NO_POSITIONS
    int status = model_main(&tokens, &mask, EACH_CACHE(past), &logits, EACH_CACHE(present), NULL);
#else
    TenonTensor positions = tenon_tensor(talk->positions + first, TENON_INT, 64, 2, tokens.shape);
    int status = model_main(&tokens, &mask, &positions, EACH_CACHE(past), &logits, EACH_CACHE(present), NULL);
#endif
    if (status != TENON_OK)
        fail(model_error());
    int64_t next = best_token(&logits);
    model_release(&logits);
    talk->cached = total;
    return next;
}

/* The caches keep what the line has in common with the conversation so far. False at the end of the input. */
static bool read_line(Conversation *talk) {
    talk->length = 0;
    for (int next = getchar(); next != '\n' || !talk->length; next = getchar()) {
        int64_t token;
        if (next == EOF)
            break;
        if (next == ' ' || next == '\r' || next == '\n')
            continue;
        if (ungetc(next, stdin) == EOF || scanf("%18" SCNd64, &token) != 1)
            fail("the input must be token numbers");
        if (talk->length == CONTEXT)
            fail("the conversation is longer than the model's context");
        if (talk->length < talk->cached && talk->tokens[talk->length] != token)
            talk->cached = talk->length;
        talk->tokens[talk->length++] = token;
    }
    return talk->length > 0;
}

/* Reads the tokens that the caches lack, and at least the last, since its scores are needed. */
static int64_t predict(Conversation *talk) {
    if (talk->cached >= talk->length)
        talk->cached = talk->length - 1;
    while (talk->length - talk->cached > PIECE)
        step(talk, PIECE);
    return step(talk, talk->length - talk->cached);
}

static bool is_end(int64_t token) {
    static const int64_t ENDS[] = {END_TOKENS};
    for (size_t i = 0; i < sizeof ENDS / sizeof *ENDS; i++)
        if (token == ENDS[i])
            return true;
    return false;
}

static void reply(Conversation *talk, long most_tokens) {
    for (long count = 0; count < most_tokens && talk->length < CONTEXT; count++) {
        int64_t token = predict(talk);
        if (is_end(token))
            break;
        talk->tokens[talk->length++] = token;
        printf("%" PRId64 " ", token);
        fflush(stdout);
    }
    putchar('\n');
    fflush(stdout);
}

int main(int count, char **words) {
    long most_tokens = count > 1 ? strtol(words[1], NULL, 10) : CONTEXT;
    if (count > 2 || most_tokens < 1)
        fail("usage: generate [MOST_TOKENS_IN_A_REPLY]");
    Conversation *talk = calloc(1, sizeof *talk); /* The system gives it memory only where it is used. */
    if (!talk)
        fail("out of memory");
    for (int i = 0; i < CONTEXT; i++) {
        talk->ones[i] = 1;
        talk->positions[i] = i;
    }
    while (read_line(talk))
        reply(talk, most_tokens);
    free(talk);
}
