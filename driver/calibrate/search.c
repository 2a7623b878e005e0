/* A build for each product and precision would take too long, so the search leans on two models. The rounding errors
 * of different products are nearly independent, so their squares, here called variances, add up. And time is the sum
 * of the planner's costs, which unlike timings are the same in every run.
 *
 * 1. Try each precision for all products. If the narrowest is within the bound, that is the answer.
 * 2. Find out where the error comes from. Narrow only half of a group of products, measure, and go on halving the
 *    groups that matter most, for a number of builds that depends on the model's size:
 *
 *        {a, b, c, d} 0.090   ->   {a, b} 0.081, {c, d} 0.009   ->   {a} 0.001, {b} 0.080, {c, d} 0.009
 *
 * 3. Spend the bound's square on the changes that save the most time for their variance: here a, c and d. Run that
 *    choice, correct the allowance by how far the prediction was off, and try again a few times.
 *
 * The invariant: `best` is the cheapest choice that was really run and was within the bound. It starts as float32.
 * A wrong model can therefore cost speed, but never accuracy. */
#include "driver/calibrate/search.h"

#include "driver/compile/precision_file.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { FEWEST_PROBES = 8, MOST_PROBES = 96, MOST_FITS = 7 };

/* Any greater error counts as this one, even an infinite one, so that sums stay finite. */
static const double HOPELESS_ERROR = 10;

/* Products that get one precision together: some neighbours in an array that is sorted by shape. */
typedef struct {
    Precision precision;
    NamedProduct **members;
    size_t count;
    double variance;
    bool is_measured; /* Else it is what was left of a larger group's. */
} ProductGroup;

typedef struct {
    Arena *arena;
    Trials *trials;
    NamedProducts *products;
    double bound;
    Precision narrowest; /* The narrowest that is worth considering. */
    Map outcomes;        /* By the text of the choices. */
    size_t builds;
    LIST(ProductGroup) groups;
    const Precision *best;
} PrecisionSearch;

/* Trials */

/* A choice of float32 for every product. */
static Precision *new_choices(const PrecisionSearch *search) {
    return ARENA_NEW(search->arena, Precision, search->products->count);
}

static double cost_of(const PrecisionSearch *search, const Precision *choices) {
    double cost = 0;
    for (size_t i = 0; i < search->products->count; i++)
        cost += search->products->items[i].costs[choices[i]];
    return cost;
}

static void report(const PrecisionSearch *search, const char *doing, const Precision *choices, double error) {
    size_t counts[PRECISION_COUNT] = {0};
    for (size_t i = 0; i < search->products->count; i++)
        counts[choices[i]]++;
    Text text = {.arena = search->arena};
    for (Precision precision = PRECISION_BFLOAT16; precision < PRECISION_COUNT; precision++)
        if (counts[precision])
            text_print(&text, "%s%zu in %s", text.size ? ", " : "", counts[precision], precision_name(precision));
    fprintf(stderr, "%s: %s: error %.2g\n", doing, text.size ? text.data : "all in float32", error);
}

static Outcome try_choices(PrecisionSearch *search, const char *doing, const Precision *choices, Timing timing) {
    Bytes text = products_print_choices(search->arena, search->products, choices);
    Outcome *outcome = map_get_bytes(&search->outcomes, text.data, text.size);
    if (outcome)
        return *outcome;
    outcome = ARENA_NEW(search->arena, Outcome, 1);
    *outcome = trials_run(search->trials, text, timing);
    map_put_bytes(&search->outcomes, text.data, text.size, outcome);
    search->builds++;
    report(search, doing, choices, outcome->error);
    return *outcome;
}

static void keep_if_best(PrecisionSearch *search, const Precision *choices, double error) {
    if (error <= search->bound && cost_of(search, choices) < cost_of(search, search->best))
        search->best = choices;
}

static double variance_of(double error) {
    return pow(fmin(error, HOPELESS_ERROR), 2);
}

/* One precision for all */

/* Whether the precision gives the product new code, and that is expected to be faster. */
static bool gains_from(const NamedProduct *product, Precision precision) {
    return product->is_called && strcmp(product->methods[precision], product->methods[precision - 1]) != 0 &&
           product->costs[precision] < product->costs[precision - 1];
}

static const Precision *all_up_to(const PrecisionSearch *search, Precision narrowest) {
    Precision *choices = new_choices(search);
    for (size_t i = 0; i < search->products->count; i++)
        for (Precision precision = PRECISION_BFLOAT16; precision <= narrowest; precision++)
            choices[i] = gains_from(&search->products->items[i], precision) ? precision : choices[i];
    return choices;
}

static Outcome try_for_all(PrecisionSearch *search, Precision precision, Timing timing) {
    return try_choices(search, "trying", all_up_to(search, precision), timing);
}

/* Four bits run on the instructions of eight, and are faster only if the call waits for memory. Only a timing can tell
 * that, and it must tell it clearly. Until all products can have eight bits, the error is better spent on those. */
static Precision narrowest_of_use(PrecisionSearch *search) {
    const double clear_gain = 1.15;
    Outcome bytes = try_for_all(search, PRECISION_INT8, TIMED);
    if (bytes.error > search->bound)
        return PRECISION_INT8;
    Outcome nibbles = try_for_all(search, PRECISION_INT4, TIMED);
    return bytes.seconds > clear_gain * nibbles.seconds ? PRECISION_INT4 : PRECISION_INT8;
}

/* Where the error comes from */

/* Products of one shape mostly play one part in their layers, and are alike in what they lose. */
static int compare_shapes(const NamedProduct *a, const NamedProduct *b) {
    if (a->weights != b->weights)
        return a->weights < b->weights ? -1 : 1;
    return (a->terms > b->terms) - (a->terms < b->terms);
}

static int by_shape_and_order(const void *first, const void *second) {
    const NamedProduct *a = *(NamedProduct *const *)first, *b = *(NamedProduct *const *)second;
    int order = compare_shapes(a, b);
    return order ? order : (a > b) - (a < b);
}

static void measure_group(PrecisionSearch *search, ProductGroup *group, const char *doing) {
    Precision *choices = new_choices(search);
    for (size_t i = 0; i < group->count; i++)
        choices[group->members[i] - search->products->items] = group->precision;
    double error = try_choices(search, doing, choices, UNTIMED).error;
    keep_if_best(search, choices, error);
    group->variance = variance_of(error);
    group->is_measured = true;
}

static void add_whole_group(PrecisionSearch *search, Precision precision) {
    LIST(NamedProduct *) members = {0};
    LIST_FOR_EACH (product, search->products)
        if (gains_from(product, precision))
            LIST_PUSH(search->arena, &members, product);
    if (!members.count)
        return;
    qsort((void *)members.items, members.count, sizeof *members.items, by_shape_and_order);
    ProductGroup group = {precision, members.items, .count = members.count};
    measure_group(search, &group, "trying");
    LIST_PUSH(search->arena, &search->groups, group);
}

/* How much is to be gained by halving a group: the time that its members can save, times their variance. A variance far
 * below the bound's counts as none, and one above it counts as the bound's. */
static double importance(const PrecisionSearch *search, const ProductGroup *group) {
    const double whole = pow(search->bound, 2), negligible = whole / 200;
    double saving = 0;
    for (size_t i = 0; i < group->count; i++)
        saving += group->members[i]->costs[group->precision - 1] - group->members[i]->costs[group->precision];
    return group->count > 1 && group->variance > negligible ? saving * fmin(group->variance, whole) : 0;
}

/* The size of the first part. It ends where the shape changes, as near to the middle as can be. */
static size_t find_cut(const ProductGroup *group) {
    size_t middle = group->count / 2;
    for (size_t distance = 0; distance <= middle; distance++) {
        size_t cuts[] = {middle - distance, middle + distance};
        for (size_t i = 0; i < COUNT_OF(cuts); i++) {
            bool is_inside = cuts[i] > 0 && cuts[i] < group->count;
            if (is_inside && compare_shapes(group->members[cuts[i] - 1], group->members[cuts[i]]))
                return cuts[i];
        }
    }
    return middle;
}

/* Measures the first part. The second gets the rest of the group's variance, unless that rest is too small a share to
 * trust. A single product is always measured, since no later halving would correct its share. */
static void halve_group(PrecisionSearch *search, ProductGroup *group, const char *doing) {
    const double least_trusted_share = 0.35;
    size_t cut = find_cut(group);
    ProductGroup second = {group->precision, group->members + cut, .count = group->count - cut};
    double whole = group->variance;
    group->count = cut;
    measure_group(search, group, doing);
    second.variance = whole - group->variance;
    if (second.count == 1 || second.variance < least_trusted_share * whole)
        measure_group(search, &second, doing);
    LIST_PUSH(search->arena, &search->groups, second);
}

/* As many builds as take about half a minute. It is reckoned from the model's size, and not by the clock, so that a
 * busy machine makes the same choices. */
static size_t count_probes(const PrecisionSearch *search) {
    const double allowed = 25, per_build = 0.1, per_product = 2e-3, per_weight = 4e-9, per_term = 1e-11;
    double seconds = per_build, samples = (double)search->trials->samples.count;
    LIST_FOR_EACH (product, search->products)
        seconds += per_product + per_weight * product->weights + per_term * product->terms * samples;
    return (size_t)fmax(FEWEST_PROBES, fmin(MOST_PROBES, allowed / seconds));
}

static void probe_groups(PrecisionSearch *search) {
    size_t first = search->builds, most = count_probes(search);
    while (search->groups.count && search->builds - first < most) {
        ProductGroup *chief = search->groups.items;
        LIST_FOR_EACH (group, &search->groups)
            chief = importance(search, group) > importance(search, chief) ? group : chief;
        if (importance(search, chief) == 0)
            return;
        halve_group(search, chief, text_format(search->arena, "probing [%zu/%zu]", search->builds - first + 1, most));
    }
}

static void share_variances(const PrecisionSearch *search) {
    LIST_FOR_EACH (group, &search->groups) {
        for (size_t i = 0; i < group->count; i++) {
            group->members[i]->variances[group->precision] = group->variance / (double)group->count;
            group->members[i]->is_measured[group->precision] = group->is_measured && group->count == 1;
        }
    }
}

/* Spending the bound */

typedef struct {
    size_t product;
    Precision precision;
    double price; /* The variance that it adds for each unit of time that it saves. */
} NarrowingOption;

typedef LIST(NarrowingOption) Narrowings;

static int cheapest_first(const void *first, const void *second) {
    const NarrowingOption *a = first, *b = second;
    if (a->price != b->price)
        return a->price < b->price ? -1 : 1;
    return a->product != b->product ? (a->product < b->product ? -1 : 1) : (int)a->precision - (int)b->precision;
}

/* A price is never below that of the step before it, which the product must take too. */
static Narrowings list_narrowings(const PrecisionSearch *search) {
    Narrowings narrowings = {0};
    for (size_t i = 0; i < search->products->count; i++) {
        const NamedProduct *product = &search->products->items[i];
        NarrowingOption last = {i, PRECISION_FLOAT32, 0};
        for (Precision precision = PRECISION_BFLOAT16; precision <= search->narrowest; precision++) {
            double added = product->variances[precision] - product->variances[last.precision];
            double saved = product->costs[last.precision] - product->costs[precision];
            if (gains_from(product, precision) && saved > 0)
                LIST_PUSH(search->arena, &narrowings,
                          last = (NarrowingOption){i, precision, fmax(last.price, added / saved)});
        }
    }
    if (narrowings.count)
        qsort(narrowings.items, narrowings.count, sizeof *narrowings.items, cheapest_first);
    return narrowings;
}

/* Takes each narrowing that still fits in the allowance. Returns the variance that the choices should have. */
static double spend(const PrecisionSearch *search, const Narrowings *narrowings, double allowance, Precision *choices) {
    double spent = 0;
    LIST_FOR_EACH (narrowing, narrowings) {
        const double *variances = search->products->items[narrowing->product].variances;
        double added = variances[narrowing->precision] - variances[choices[narrowing->product]];
        if (spent + added <= allowance) {
            spent += added;
            choices[narrowing->product] = narrowing->precision;
        }
    }
    return spent;
}

/* The right allowance lies between the greatest that was within the bound and the least that was not. */
static void fit_to_bound(PrecisionSearch *search) {
    const double aim = pow(0.98 * search->bound, 2), close_enough = 0.95 * search->bound;
    Narrowings narrowings = list_narrowings(search);
    double allowance = aim, within = 0, beyond = INFINITY;
    for (int round = 0; round < MOST_FITS; round++) {
        Precision *choices = new_choices(search);
        double predicted = spend(search, &narrowings, allowance, choices);
        double error = try_choices(search, "checking", choices, UNTIMED).error;
        keep_if_best(search, choices, error);
        if (error <= search->bound && error >= close_enough)
            return;
        if (error <= search->bound)
            within = allowance;
        else
            beyond = predicted;
        allowance = error > 0 ? predicted * aim / variance_of(error) : 0;
        if (allowance <= within || allowance >= beyond)
            allowance = isfinite(beyond) ? (within + beyond) / 2 : 2 * within;
    }
}

const Precision *search_precisions(Trials *trials, NamedProducts *products, double bound) {
    Arena *arena = trials->command->arena;
    PrecisionSearch search = {arena, trials, products, bound, .outcomes.arena = arena};
    search.best = new_choices(&search);
    Bytes exact = products_print_choices(arena, products, search.best);
    map_put_bytes(&search.outcomes, exact.data, exact.size, &trials->exact);

    search.narrowest = narrowest_of_use(&search);
    bool is_settled = try_for_all(&search, search.narrowest, UNTIMED).error <= bound;
    for (Precision precision = PRECISION_BFLOAT16; precision <= search.narrowest; precision++) {
        keep_if_best(&search, all_up_to(&search, precision), try_for_all(&search, precision, UNTIMED).error);
        add_whole_group(&search, precision);
    }
    if (!is_settled)
        probe_groups(&search);
    share_variances(&search);
    if (!is_settled)
        fit_to_bound(&search);
    return search.best;
}
