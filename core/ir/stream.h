/* The IR's canonical byte stream: a unit's file, and what its key and structural equality are taken from.
 * Two nodes have equal streams exactly when they differ only in names, locations and which externals they use. */
#ifndef TENON_CORE_IR_STREAM_H
#define TENON_CORE_IR_STREAM_H

#include "core/ir/node.h"

/* Hints to keep all the same. */
typedef enum { STREAM_BARE = 0, STREAM_LOCATIONS = 1, STREAM_NAMES = 2 } StreamHints;

typedef struct {
    Bytes bytes;

    /* The GLOBALs, CONSTANTs and FOLDs met, each once. The stream has SLOT i in place of item i. */
    NodeList externals;

    /* Every distinct node in stream order. Site s is item s - 1. */
    NodeList nodes;
} Stream;

Stream stream_write(Context *context, Node *root, StreamHints hints);

/* Reads a stream back, or fails if it is cut short or damaged. Unless the stream has locations, each UNIQUE node gets
 * its site as its location: passes keep locations, so compiled code reports a site, and the writer knows its line. */
Node *stream_read(Context *context, Bytes bytes);

#endif
