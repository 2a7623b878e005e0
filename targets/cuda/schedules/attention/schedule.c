/* The choice of attention's schedule, by the number of rows that share their keys. The host makes it if that is
 * symbolic. */
#include "core/ir/notation.h"
#include "targets/cuda/schedules/attention/attention.h"

Node *schedule_attention_launch(Context *context, Node *stage) {
    Attention attention = attention_of(context, stage);
    Node *has_few_rows = simplify(context, AT_MOST(count_points(context, attention.row_axes), MOST_STREAMED_ROWS));
    if (!attention.dot || node_is_integer(has_few_rows, 1))
        return stream_attention(context, stage, &attention);
    Node *tiled = tile_attention(context, stage, &attention);
    if (node_is_integer(has_few_rows, 0))
        return tiled;
    return make_if(context, has_few_rows, stream_attention(context, stage, &attention), tiled);
}
