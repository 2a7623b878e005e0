/* Where a call spends its time, for `tenon bench --profile`. */
#ifndef TENON_DRIVER_CALL_PROFILE_H
#define TENON_DRIVER_CALL_PROFILE_H

#include "driver/call/call.h"

/* The steps of a function, summed over some calls. */
typedef struct {
    Call *call;
    TenonTiming *timings;
    size_t calls;
} Profile;

Profile profile_start(Call *call);
void profile_measure(Profile *profile, double seconds, size_t fewest);

/* A row for each kernel, the slowest first; or for two profiles side by side, the greatest change first. */
void profile_print(const Profile *profile);
void profile_print_pair(const Profile *first, const Profile *second);

#endif
