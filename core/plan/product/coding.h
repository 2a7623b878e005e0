/* The parts of `encode_products`, which gives a product's factors the narrow form that its instruction takes. */
#ifndef TENON_CORE_PLAN_PRODUCT_CODING_H
#define TENON_CORE_PLAN_PRODUCT_CODING_H

#include "core/arithmetic/simplify.h"
#include "core/plan/graph.h"
#include "core/plan/product/product.h"

/* One factor as a tensor of its own, so that a convolution's is the image and not each window of it. The expressions
 * are in terms of `axes`. If it has codes, its value is `(codes - zero) * scale` where `inside` holds, and else 0. */
typedef struct {
    Node *axes, *indices; /* LISTs: an axis for each dimension, and where the product reads it. */
    Node *channel;        /* The one of `axes` that the product's channels run along. */
    Node *value;
    bool is_constant;

    Node *codes, *zero;   /* int32; or NULL. */
    Node *scale, *inside; /* Either may be NULL. */
    Bounds range;         /* Of the codes. */
    int64_t block;        /* How many channels share a scale and a zero point; 0 for all. */
    bool is_picture;      /* See `takes_picture`. */
} Factor;

/* A product that is being rewritten. Its sum runs over channels, and perhaps over the taps of a window. */
typedef struct {
    Graph *graph;
    Context *context;
    Value *value;
    Steps *steps;
    Node *reduce, *channel, *taps; /* The last is a LIST. */
    Node *unpadded;                /* A condition on the first tap, outside which the left factor is 0; or NULL. */
    Node *group;                   /* Of a convolution that has groups: a quotient of one of the stage's axes. */
    Node *group_axis;              /* The axis of the image, on either side, that the product reads at `group`. */
    int64_t channels;
    double columns;
    Factor factors[SIDES]; /* The right one is the weight, if there is one. */
    Node *addend;          /* What must be added to the sum, in terms of the left factor's axes; or NULL. */

    /* The right factor's value before it was rounded, or NULL. That is its later value times `share`, plus `mean`, but
     * either of those may be NULL. */
    Node *unrounded, *share, *mean;
} Coding;

enum { NIBBLE_BITS = 4, BYTE_BITS = 8, SHORT_BITS = 16 };

/* How many weights share a scale when they are rounded to four bits. */
enum { NIBBLE_BLOCK = 32 };

/* Sums of this many products of two bytes, each less its zero point, fit an int32. */
enum { MOST_INTEGER_TERMS = 32768 };

/* Smaller elements count as this large, so that every scale has a reciprocal. */
#define TINY 0x1p-60

/* Adding this rounds a float32 of less than 2^22, and leaves the integer in its low bits. */
#define ROUNDER 0x1.8p23
enum { ROUNDER_BITS = 0x4b400000 };

static inline bool is_byte(DataType dtype) {
    return dtype_is_integer(dtype) && dtype.bits == BYTE_BITS;
}

static inline bool has_nibbles(const Factor *factor) {
    return factor->codes && factor->is_constant && factor->range.high - factor->range.low < 1 << NIBBLE_BITS;
}

/* values.c. Equal requests give the same axis and the same value, so products that share a factor share its codes. */

Node *coding_axis(const Coding *coding, const char *role, size_t position, Node *extent);

/* Puts a value over the axes before the product, and returns its load at those axes. */
Node *coding_add(const Coding *coding, const NodeList *axes, Node *expression);

/* The same over those of a LIST of axes that the expression uses. */
Node *coding_add_over(const Coding *coding, const Node *candidates, Node *expression);
Node *used_axes(Context *context, const Node *candidates, Node *expression);

/* The bits of a float32 plus ROUNDER, as an int32. */
Node *rounded_bits(Node *real);

/* The int32 that a float32 equals, if that is a small whole literal or a cast of a byte; or NULL. */
Node *whole_number(Node *real);

/* The LIST without the axes that have one point. */
Node *long_axes(Context *context, const Node *axes);

/* Whether an expression of a LIST of axes is known at build time. */
bool coding_is_constant(const Coding *coding, const Node *axes, Node *expression);

/* How the library holds the weight that the right factor is mostly made from; NULL if there is none. */
WeightUsage *coding_weight(const Coding *coding);

/* read.c */

/* Sets `reduce`. False unless the value is a sum of products, of a fixed length, that is computed in the call. */
bool find_product(Coding *coding, Contraction *contraction);

/* Fills in all that follows, but for the codes. False unless it has channels and columns. */
bool read_product(Coding *coding, const Contraction *contraction);

/* Whether the windows move along that dimension of the factor. */
bool slides_along(const Coding *coding, const Factor *factor, size_t dimension);

/* The image as it was before it was padded with zeros, if it was. Only the axes along which windows move differ. */
Factor without_padding(const Coding *coding, const Factor *image);

/* factor.c */

/* The expression in terms of the weights that it is unpacked from, if there are such; and otherwise as it is. */
Node *from_weights(const Coding *coding, const Factor *factor, Node *expression);

/* A load, from the tensor that its own is a reshape or a transpose of. Products that read that then share its codes. */
Node *before_moves(const Coding *coding, Node *load);

/* Looks for codes in the stages that compute the factor. */
void read_codes(const Coding *coding, Factor *factor);

/* An expression of the factor's axes, with `channel` in the place of that one. */
Node *at_channel(const Factor *factor, Node *expression, Node *channel);

/* The same where the product reads the factor, in terms of its own axes. */
Node *factor_in_product(const Factor *factor, Node *expression);

/* All of its axes but that one. */
NodeList other_axes(const Factor *factor);

/* method.c */

typedef struct {
    const Dot *dot;  /* NULL leaves the product as it is. */
    int weight_bits; /* To which a right factor that has no codes is rounded. */
} Method;

/* Whether the left factor is a picture: a pixel's channels are so few that the instruction takes them at once. Scaling
 * each pixel would take as long as multiplying it, so the whole picture gets one scale. */
bool takes_picture(const Coding *coding, const Dot *dot);

Method choose_method(const Coding *coding, Precision precision);

/* balance.c: changes the values of two real factors, so that they lose less in 8 bits or fewer. */
void balance_factors(Coding *coding, int weight_bits);

/* quantize.c */

/* Gives codes to the factors that have none, if the method takes integers. */
void quantize_factors(Coding *coding, Method method);

/* rewrite.c */

/* The greatest number of channels over which neither factor's scale or zero point changes; 0 for all. */
int64_t common_block(const Coding *coding);

/* Gives the value one of the forms of product.h. */
void rewrite_product(Coding *coding, Method method);

/* Stores the left factor's codes less their zero point, and returns the product's load of that. */
Node *store_centred_left(const Coding *coding, DataType dtype);

/* A sum of the codes' products, in the REDUCE's dtype and times the scales. Those must not change along the sum. */
Node *scale_sum(const Coding *coding, Node *sum);

/* Puts an expression that equals the product's terms, summed from zero, in the place of its REDUCE. */
void replace_sum(const Coding *coding, Node *sum);

/* winograd/integers.c: false, having done nothing, unless the product is a convolution that gains by it. */
bool rewrite_with_winograd(const Coding *coding, const Dot *dot);

/* depthwise.c: for a product that cannot be read. It stays as it is unless both of its factors have codes. */
void rewrite_depthwise(Coding *coding, const Contraction *contraction);

#endif
