/* The search for the fastest precisions that keep a model's error within a bound. */
#ifndef TENON_DRIVER_CALIBRATE_SEARCH_H
#define TENON_DRIVER_CALIBRATE_SEARCH_H

#include "driver/calibrate/products.h"
#include "driver/calibrate/trial.h"

/* Returns a precision for each product, and fills in their variances. That very choice has been built and run, and its
 * error was at most `bound`. Each trial is reported on standard error. */
const Precision *search_precisions(Trials *trials, NamedProducts *products, double bound);

#endif
