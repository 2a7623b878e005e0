#include "driver/calibrate/products.h"

#include "driver/compile/pipeline.h"

#include <string.h>

static Request *request_notes(Command *command) {
    Request *request = request_create(command, command->operands.items, 1, "libmodel.a");
    request->precision->precisions.takes_notes = true;
    return request;
}

static const Precisions *plan_for_notes(Request *request) {
    Timeline timeline = timeline_start(request->command->arena);
    sources_weigh(request->sources, NULL);
    pipeline_run(request, &timeline);
    return &request->precision->precisions;
}

const Request *products_plan(Command *command) {
    Request *request = request_notes(command);
    plan_for_notes(request);
    return request;
}

static const char *describe_method(Arena *arena, const ProductNote *note) {
    int tile = note->winograd_tile;
    return tile ? text_format(arena, "Winograd %dx%d, %s", tile, tile, note->method) : note->method;
}

static bool is_called_by(const ProductNote *note, const char *entry) {
    return !note->entry || !strcmp(note->entry, entry);
}

static NamedProduct *find_named(const NamedProducts *products, const ProductNote *note) {
    return map_get_string(&products->by_name, note->name);
}

/* Lists the methods of all products of each name, on each CPU. Two precisions give the same code if those are equal. */
static void read_methods(Arena *arena, NamedProducts *products, const Precisions *noted, const char *entry) {
    Text *methods = ARENA_NEW(arena, Text, products->count);
    for (size_t i = 0; i < products->count; i++)
        methods[i].arena = arena;
    LIST_FOR_EACH (note, &noted->notes) {
        NamedProduct *product = find_named(products, *note);
        text_print(&methods[product - products->items], "%s\n", describe_method(arena, *note));
        product->costs[noted->usual] += is_called_by(*note, entry) ? (*note)->cost : 0;
    }
    for (size_t i = 0; i < products->count; i++)
        products->items[i].methods[noted->usual] = text_string(&methods[i]);
}

static NamedProducts list_by_name(Arena *arena, const Precisions *noted, const char *entry) {
    NamedProducts products = {ARENA_NEW(arena, NamedProduct, noted->notes.count), .by_name.arena = arena};
    LIST_FOR_EACH (note, &noted->notes) {
        NamedProduct *product = find_named(&products, *note);
        if (!product) {
            map_put_string(&products.by_name, (*note)->name, product = &products.items[products.count++]);
            product->name = (*note)->name;
        }
        if (is_called_by(*note, entry)) {
            product->is_called = true;
            product->terms += (*note)->terms;
            product->weights += (*note)->weights;
        }
    }
    return products;
}

NamedProducts products_survey(const Request *exact, const char *entry) {
    Arena *arena = exact->command->arena;
    NamedProducts products = list_by_name(arena, &exact->precision->precisions, entry);
    read_methods(arena, &products, &exact->precision->precisions, entry);
    for (Precision precision = PRECISION_BFLOAT16; precision < PRECISION_COUNT; precision++) {
        Request *request = request_notes(exact->command);
        request->precision->precisions.usual = precision;
        read_methods(arena, &products, plan_for_notes(request), entry);
    }
    return products;
}

void products_describe(Command *command, NamedProducts *products, const Precision *choices, const char *entry) {
    Request *request = request_notes(command);
    for (size_t i = 0; i < products->count; i++)
        map_put_string(&request->precision->precisions.chosen, products->items[i].name, (void *)&choices[i]);
    const Precisions *noted = plan_for_notes(request);
    LIST_FOR_EACH (note, &noted->notes) {
        NamedProduct *product = find_named(products, *note);
        if (!product->chosen_method && is_called_by(*note, entry))
            product->chosen_method = describe_method(command->arena, *note);
    }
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
