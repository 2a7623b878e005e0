/* Growing arrays in an arena. A zeroed list is empty. Pushing may move the items. */
#ifndef TENON_CORE_SUPPORT_LIST_H
#define TENON_CORE_SUPPORT_LIST_H

#include "core/support/arena.h"

#define LIST(Type)              \
    struct {                    \
        Type *items;            \
        size_t count, capacity; \
    }

/* Appends an item. The item is evaluated first, so computing it may itself push to the list. */
#define LIST_PUSH(arena, list, ...)                                                                                \
    do {                                                                                                           \
        __typeof__(*(list)->items) pushed_ = __VA_ARGS__;                                                          \
        if ((list)->count == (list)->capacity)                                                                     \
            (list)->items = list_grow(arena, (list)->items, &(list)->capacity, (list)->count + 1, sizeof pushed_); \
        (list)->items[(list)->count++] = pushed_;                                                                  \
    } while (0)

/* Declares `item` as a pointer to each element in turn. The body must not push to the list. */
#define LIST_FOR_EACH(item, list) \
    for (__typeof__(*(list)->items) *item = (list)->items; item && item < (list)->items + (list)->count; item++)

/* Spreads into the `items, count` arguments of a function: `make_list(context, LIST_ITEMS(&axes))`. */
#define LIST_ITEMS(list) (list)->items, (list)->count

/* Returns a copy of the `*capacity` items with room for at least `needed`, and updates the capacity. */
void *list_grow(Arena *arena, const void *items, size_t *capacity, size_t needed, size_t item_size);

#endif
