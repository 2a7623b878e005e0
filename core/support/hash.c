#include "core/support/hash.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <xxhash.h>

Hash hash_bytes(const void *bytes, size_t size) {
    XXH128_hash_t hash = XXH3_128bits(bytes, size);
    return (Hash){hash.high64, hash.low64};
}

Hash hash_string(const char *string) {
    return hash_bytes(string, strlen(string));
}

Hash hash_combine(Hash first, Hash second) {
    Hash pair[] = {first, second};
    return hash_bytes(pair, sizeof pair);
}

bool hash_equal(Hash a, Hash b) {
    return a.high == b.high && a.low == b.low;
}

HashDigits hash_digits(Hash hash) {
    HashDigits digits;
    snprintf(digits.text, sizeof digits.text, "%016" PRIx64 "%016" PRIx64, hash.high, hash.low);
    return digits;
}

bool hash_parse(const char *text, Hash *hash) {
    /* NOLINTNEXTLINE(cert-err34-c): sixteen digits cannot overflow. */
    return strspn(text, "0123456789abcdef") >= 32 &&
           sscanf(text, "%16" SCNx64 "%16" SCNx64, &hash->high, &hash->low) == 2;
}
