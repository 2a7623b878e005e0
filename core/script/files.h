/* What reading a request's files leaves, for them to be joined. */
#ifndef TENON_CORE_SCRIPT_FILES_H
#define TENON_CORE_SCRIPT_FILES_H

#include "core/script/reader.h"

/* A module or a bare function. */
typedef struct {
    const Syntax *definition;
    bool is_nested;   /* It stands in a Python function or class. */
    const char *part; /* Its dotted name. */
    Object value;
} Found;

typedef struct {
    const ScriptInput *input;
    Location start;
    SyntaxTree tree;
    LIST(Found) found;
    bool joined; /* Its scripts will make one module. */
} File;

/* Parses the input, makes it the text at hand, and allows the steps that its size accounts for. It stops the work at a
 * syntax error, unless only a part is wanted. */
void parse_file(Reader *reader, File *file);

/* A File for each input, with all of its scripts read. Stops the work if any is at fault. */
File *read_files(Context *context, const ScriptRequest *request, bool joined);

#endif
