/* Recognises files that are given by mistake. */
#ifndef TENON_CORE_SUPPORT_FORMAT_H
#define TENON_CORE_SUPPORT_FORMAT_H

#include "core/support/diagnostics.h"

/* What a binary file or a stand-in for one is and what to do with it, to follow "it is": "a Git LFS pointer; run ...".
 * NULL for text, and for anything unknown. */
const char *format_describe(Bytes file);

/* Whether it begins as ONNX files do. */
bool format_is_onnx(Bytes file);

#endif
