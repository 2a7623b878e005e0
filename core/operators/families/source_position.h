/* Where the pixels of a resized dimension lie in the original. Without a stated scale or a crop the positions are exact
 * fractions, so no tie depends on rounding. */
#ifndef TENON_CORE_OPERATORS_FAMILIES_SOURCE_POSITION_H
#define TENON_CORE_OPERATORS_FAMILIES_SOURCE_POSITION_H

#include "core/operators/builder.h"

typedef enum {
    HALF_PIXEL,
    ALIGN_CORNERS,
    ASYMMETRIC,
    PYTORCH_HALF_PIXEL,
    HALF_PIXEL_SYMMETRIC,
    TF_HALF_PIXEL,
    CROP,
} Transformation;

/* One dimension of a resize. */
typedef struct {
    Transformation transformation;
    Node *size, *count; /* Of the original, and of the result. */
    Node *scale;        /* A float; NULL if it is exactly `count / size`. */
    Node *start, *end;  /* Of a crop, as float fractions of the original. */
} Stretch;

/* whole + part / unit, with the part below the unit. These two are integers, or floats. */
typedef struct {
    Node *whole, *part, *unit;
} Origin;

/* Reads the argument `coordinate_transformation_mode`. */
Stretch stretch_read(Builder *builder, Node *size, Node *count);

Origin stretch_origin(Builder *builder, const Stretch *stretch, Node *index);

/* The pixel that the argument `rounding_method` picks. It lies inside the original. */
Node *stretch_nearest(Builder *builder, const Stretch *stretch, Node *index);

/* The condition that a pixel of a crop lies inside the original. */
Node *stretch_is_inside(const Stretch *stretch, Node *index);

#endif
