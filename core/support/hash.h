/* 128-bit content hashes (XXH3). They guard against accidents, not against an adversary. */
#ifndef TENON_CORE_SUPPORT_HASH_H
#define TENON_CORE_SUPPORT_HASH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint64_t high, low;
} Hash;

typedef struct {
    char text[33];
} HashDigits;

Hash hash_bytes(const void *bytes, size_t size);

Hash hash_string(const char *string);

/* The hash of an ordered pair. */
Hash hash_combine(Hash first, Hash second);
bool hash_equal(Hash a, Hash b);

/* Thirty-two lower-case hexadecimal digits. */
HashDigits hash_digits(Hash hash);

/* Reads the digits at the start of `text`. False if they are not there. */
bool hash_parse(const char *text, Hash *hash);

#endif
