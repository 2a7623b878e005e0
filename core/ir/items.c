#include "core/ir/items.h"

#include "core/ir/make.h"

#include <assert.h>

Node *items_slice(const Node *list, int begin, int end) {
    assert(begin >= 0 && begin <= end && end <= (int)list->count);
    return make_list(list->context, list->operands + begin, (size_t)(end - begin));
}

Node *items_splice(const Node *list, int position, int removed, const Node *inserted) {
    size_t at = (size_t)(position < 0 ? position + (int)list->count : position), added = inserted ? inserted->count : 0;
    assert(at + (size_t)removed <= list->count);
    size_t count = list->count - (size_t)removed + added;
    Node **items = ARENA_NEW(list->context->arena, Node *, count);
    for (size_t i = 0; i < count; i++)
        items[i] = i < at           ? list->operands[i]
                   : i < at + added ? inserted->operands[i - at]
                                    : list->operands[i - added + (size_t)removed];
    return make_list(list->context, items, count);
}

Node *items_join(const Node *first, const Node *second) {
    return items_splice(first, (int)first->count, 0, second);
}

Node *items_pick(const Node *list, uint64_t set) {
    Node *items[64];
    size_t count = 0;
    for (size_t i = 0; i < list->count && i < COUNT_OF(items); i++)
        if (set >> i & 1)
            items[count++] = list->operands[i];
    return make_list(list->context, items, count);
}

Node *items_place(const Node *list, uint64_t set, const Node *items) {
    Node **placed = ARENA_NEW(list->context->arena, Node *, list->count);
    for (size_t i = 0, next = 0; i < list->count; i++)
        placed[i] = i < 64 && set >> i & 1 ? items->operands[next++] : list->operands[i];
    return make_list(list->context, placed, list->count);
}

Node *items_repeat(Node *item, int count) {
    Node **items = ARENA_NEW(item->context->arena, Node *, (size_t)count);
    for (int i = 0; i < count; i++)
        items[i] = item;
    return make_list(item->context, items, (size_t)count);
}
