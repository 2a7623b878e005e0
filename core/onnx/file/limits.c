#include "core/onnx/file/limits.h"

#include "core/support/text.h"

const char *onnx_bulk_add(Arena *arena, OnnxBulk *total, OnnxBulk more) {
    total->records += more.records;
    total->entries += more.entries;
    if (total->records > MOST_RECORDS)
        return text_format(arena, "%d nodes, attributes, tensors and other records", MOST_RECORDS);
    if (total->entries > MOST_ENTRIES)
        return text_format(arena, "%d names and numbers outside its tensors (a name counts once for each %d bytes)",
                           MOST_ENTRIES, NAME_BYTES_PER_ENTRY);
    return NULL;
}
