/* Names the files that are given in place of a script by mistake. */
#include "core/script/reader.h"

#include <string.h>

#define AT(offset, bytes) offset, bytes, sizeof(bytes) - 1

static const char IMPORT_IT[] = "import the model with TVM, and save what `module.script(show_meta=True)` prints";
static const char AS_UTF8[] = "save it as UTF-8";

static const struct {
    size_t offset;
    const char *bytes;
    size_t size;
    const char *what, *remedy;
} MARKS[] = {
    {AT(0, "\xFF\xFE\0\0"), "encoded as UTF-32", AS_UTF8},
    {AT(0, "\0\0\xFE\xFF"), "encoded as UTF-32", AS_UTF8},
    {AT(0, "\xFF\xFE"), "encoded as UTF-16", AS_UTF8},
    {AT(0, "\xFE\xFF"), "encoded as UTF-16", AS_UTF8},
    {AT(0, "version https://git-lfs"), "a Git LFS pointer", "fetch its contents with `git lfs pull`"},
    {AT(0, "\x93NUMPY"), "a NumPy array, not a script", "arrays come after the script, as arguments of `tenon run`"},
    {AT(4, "\0\0\0\0{"), "a safetensors file, not a script", "pass weights with --params"},
    {AT(0, "\x08"), "an ONNX model, not a script", IMPORT_IT},
    {AT(0, "\x80"), "a Python pickle, not a script", IMPORT_IT},
    {AT(0, "PK\x03\x04"), "a ZIP archive, such as a PyTorch checkpoint or pickle, not a script", IMPORT_IT},
    {AT(0, "\x1F\x8B"), "compressed with gzip", "decompress it first"},
    {AT(0, "\177ELF"), "a compiled library or program, not a script", "give the script that it was built from"},
};

/* A file that starts with two ASCII characters has a zero in every other byte. */
static bool is_unmarked_utf16(Bytes text) {
    return text.size >= 4 && !text.data[0] == !text.data[2] && !text.data[1] == !text.data[3] &&
           !text.data[0] != !text.data[1];
}

/* The place is given without the line, which would be noise. */
static _Noreturn void refuse(Diagnostics *diagnostics, const char *path, const char *what, const char *remedy) {
    diagnostics_fail(diagnostics, diagnostics_add_source(diagnostics, path, (Bytes){"", 0}), "this file is %s; %s",
                     what, remedy);
}

void encoding_check(Diagnostics *diagnostics, const char *path, Bytes text) {
    for (size_t i = 0; i < COUNT_OF(MARKS); i++)
        if (text.size >= MARKS[i].offset + MARKS[i].size &&
            !memcmp(text.data + MARKS[i].offset, MARKS[i].bytes, MARKS[i].size))
            refuse(diagnostics, path, MARKS[i].what, MARKS[i].remedy);
    if (is_unmarked_utf16(text))
        refuse(diagnostics, path, "encoded as UTF-16", AS_UTF8);
    if (memchr(text.data, '\0', text.size < 4096 ? text.size : 4096))
        refuse(diagnostics, path, "binary, not a script", IMPORT_IT);
}
