/* Reading layouts, and translating sizes and indices through them. */
#include "core/operators/families/layout.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static bool parse(const char *text, const char *letters, DataLayout *layout) {
    unsigned seen[2] = {0};
    while (*text) {
        char *end = (char *)text;
        int64_t block = isdigit((unsigned char)*text) ? strtoll(text, &end, 10) : 0;
        bool is_inner = islower((unsigned char)*end);
        const char *found = *end ? strchr(letters, toupper((unsigned char)*end)) : NULL;
        int letter = found ? (int)(found - letters) : 0;
        if (!found || is_inner != (block > 0) || block > INT32_MAX || seen[is_inner] >> letter & 1)
            return false;
        seen[is_inner] |= 1U << letter;
        layout->blocks[letter] += block;
        layout->dimensions[layout->rank].letter = letter;
        layout->dimensions[layout->rank++].is_inner = is_inner;
        text = end + 1;
    }
    return seen[0] == (1U << layout->letter_count) - 1;
}

DataLayout layout_read(Builder *builder, const char *parameter, const char *leading, int spatial) {
    const char *letters = text_format(builder->context->arena, "%s%s", leading, &"DHW"[MOST_SPATIAL - spatial]);
    Node *text = builder_argument(builder, parameter);
    DataLayout layout = {.letter_count = spatial + 2};
    if (!text || !parse(text->value.text, letters, &layout))
        builder_fail(builder, "%s must have each of the letters %s once, in any order, and may have blocks like `16c`",
                     parameter, letters);
    return layout;
}

DataLayout layout_plain(int spatial) {
    DataLayout layout = {.letter_count = spatial + 2, .rank = spatial + 2};
    for (int i = 0; i < layout.rank; i++)
        layout.dimensions[i].letter = i;
    return layout;
}

Node *layout_sizes(Builder *builder, const DataLayout *layout, Node *buffer) {
    Node *sizes[MOST_LETTERS];
    builder_require_rank(builder, buffer, layout->rank);
    for (int i = 0; i < layout->rank; i++) {
        int letter = layout->dimensions[i].letter;
        int64_t block = layout->blocks[letter];
        if (layout->dimensions[i].is_inner)
            builder_require(builder, EQUAL(size_of(buffer, i), block), "a dimension must equal its layout's block");
        else
            sizes[letter] = block ? TIMES(size_of(buffer, i), block) : size_of(buffer, i);
    }
    return make_list(builder->context, sizes, (size_t)layout->letter_count);
}

Node *layout_shape(Builder *builder, const DataLayout *layout, const Node *sizes) {
    Node *extents[2 * MOST_LETTERS];
    for (int i = 0; i < layout->rank; i++) {
        Node *size = item_of(sizes, layout->dimensions[i].letter);
        int64_t block = layout->blocks[layout->dimensions[i].letter];
        if (layout->dimensions[i].is_inner)
            builder_require(builder, EQUAL(MODULO(size, block), 0), "a layout's block must divide its dimension");
        extents[i] = layout->dimensions[i].is_inner ? INDEX(block) : block ? QUOTIENT(size, block) : size;
    }
    return make_list(builder->context, extents, (size_t)layout->rank);
}

Node *layout_axes(Builder *builder, const DataLayout *layout, const Node *sizes) {
    return builder_axes(builder, layout_shape(builder, layout, sizes));
}

Node *layout_indices(Builder *builder, const DataLayout *layout, const Node *axes) {
    Node *indices[MOST_LETTERS] = {0};
    for (int i = 0; i < layout->rank; i++) {
        int letter = layout->dimensions[i].letter;
        Node *part = item_of(axes, i);
        if (layout->blocks[letter] && !layout->dimensions[i].is_inner)
            part = TIMES(part, layout->blocks[letter]);
        indices[letter] = indices[letter] ? PLUS(indices[letter], part) : part;
    }
    return make_list(builder->context, indices, (size_t)layout->letter_count);
}

Node *layout_load(Builder *builder, const DataLayout *layout, Node *buffer, const Node *indices) {
    Node *parts[2 * MOST_LETTERS];
    for (int i = 0; i < layout->rank; i++) {
        int64_t block = layout->blocks[layout->dimensions[i].letter];
        parts[i] = item_of(indices, layout->dimensions[i].letter);
        if (block)
            parts[i] = simplify(builder->context,
                                layout->dimensions[i].is_inner ? MODULO(parts[i], block) : QUOTIENT(parts[i], block));
    }
    return make_load(builder->context, buffer, parts, (size_t)layout->rank);
}
