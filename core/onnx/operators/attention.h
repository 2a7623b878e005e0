/* What the rows for attention share. A tensor "by token" is laid out as (batch, sequence, head, feature), and one "by
 * head" as (batch, head, sequence, feature). */
#ifndef TENON_CORE_ONNX_OPERATORS_ATTENTION_H
#define TENON_CORE_ONNX_OPERATORS_ATTENTION_H

#include "core/onnx/call.h"

/* The arguments of `nn.dot_product_attention`. The first three are by token, and any other may be NULL. */
typedef struct {
    Node *query, *key, *value;
    Node *bias, *mask, *query_offset, *key_lengths, *sinks;
    Node *scale, *softcap, *left_window, *right_window;
} OnnxAttention;

/* `result` is "output", which is by token, "scores" or "weights". */
Node *onnx_attend(OnnxCall *call, const OnnxAttention *attention, const char *result);

/* A float attribute for which 0 means none; or NULL. */
Node *onnx_nonzero_real(OnnxCall *call, const char *name);

/* A required attribute that counts heads. */
int64_t onnx_head_count(OnnxCall *call, const char *name);

/* Between (batch, sequence, heads * features) and a tensor by token; and between that and one by head. */
Node *onnx_split_heads(OnnxCall *call, Node *tensor, int64_t heads);
Node *onnx_merge_heads(OnnxCall *call, Node *tensor);
Node *onnx_swap_heads(OnnxCall *call, Node *tensor);

/* The present cache: `past`, which is by head or NULL, with `*rows` after it. Those become all its rows, by token. */
Node *onnx_append_to_cache(OnnxCall *call, Node *past, Node **rows);

/* Rotates a tensor by token with the inputs `cos_cache` and `sin_cache`. */
Node *onnx_rotate(OnnxCall *call, Node *tensor, Node *positions, bool is_interleaved);

/* For a vector of first positions, a row of `count` consecutive ones from each. */
Node *onnx_positions_from(OnnxCall *call, Node *firsts, Node *count);

#endif
