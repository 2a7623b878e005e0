#include "driver/calibrate/products.h"

#include "driver/compile/pipeline.h"

#include <string.h>

const Request *products_plan(Command *command) {
    Request *request = request_create(command, command->operands.items, 1, "libmodel.a");
    Timeline timeline = timeline_start(command->arena);
    request->precision->precisions.takes_notes = true;
    sources_weigh(request->sources, NULL);
    pipeline_run(request, &timeline);
    return request;
}

/* Two precisions give a name the same code only if they do for each of its products, on each CPU. */
static void tell_precisions_apart(NamedProduct *product, const ProductNote *note) {
    for (Precision precision = PRECISION_BFLOAT16; precision < PRECISION_COUNT; precision++)
        product->is_distinct[precision] |= strcmp(note->methods[precision], note->methods[precision - 1]) != 0;
}

static void add_call(NamedProduct *product, const ProductNote *note) {
    if (!product->is_called)
        memcpy((void *)product->methods, (const void *)note->methods, sizeof product->methods);
    product->is_called = true;
    product->terms += note->terms;
    product->weights += note->weights;
    for (Precision precision = 0; precision < PRECISION_COUNT; precision++)
        product->costs[precision] += note->costs[precision];
}

NamedProducts products_by_name(Arena *arena, const Precisions *noted, const char *entry) {
    NamedProducts products = {ARENA_NEW(arena, NamedProduct, noted->notes.count), .capacity = noted->notes.count};
    Map by_name = {.arena = arena};
    LIST_FOR_EACH (note, &noted->notes) {
        NamedProduct *product = map_get_string(&by_name, note->name);
        if (!product) {
            map_put_string(&by_name, note->name, product = &products.items[products.count++]);
            product->name = note->name;
        }
        tell_precisions_apart(product, note);
        if (!note->entry || !strcmp(note->entry, entry))
            add_call(product, note);
    }
    return products;
}

/* The default also narrows attention, so it stays float32 if another entry has products that no sample reaches. */
static Precision choose_default(const NamedProducts *products, const Precision *choices) {
    size_t counts[PRECISION_COUNT] = {0};
    for (size_t i = 0; i < products->count; i++) {
        if (!products->items[i].is_called)
            return PRECISION_FLOAT32;
        counts[choices[i]]++;
    }
    Precision best = PRECISION_FLOAT32;
    for (Precision precision = 0; precision < PRECISION_COUNT; precision++)
        best = counts[precision] > counts[best] ? precision : best;
    return best;
}

/* A product that the default would leave alone on this CPU still gets its line, since another CPU might narrow it. */
Bytes products_print_choices(Arena *arena, const NamedProducts *products, const Precision *choices) {
    Text text = {.arena = arena};
    Precision usual = choose_default(products, choices);
    precision_file_print_default(&text, usual);
    for (size_t i = 0; i < products->count; i++)
        if (choices[i] != usual)
            precision_file_print_choice(&text, choices[i], products->items[i].name);
    return text_bytes(&text);
}
