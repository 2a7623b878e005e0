# Joins PARTS into FOLDER/prelude.c, adds entry.c to make FOLDER/runtime.c, and writes the file that embeds them.
include(${CMAKE_CURRENT_LIST_DIR}/parts.cmake)

read_parts(parts ${PARTS})
read_parts(entry ${CMAKE_CURRENT_LIST_DIR}/entry.c)
set(prelude "${preamble}#define TENON_INTERNAL static\n\n${parts}")
write_keyed_source(key ${FOLDER}/runtime.c "${prelude}${entry}")

file(READ ${CMAKE_CURRENT_LIST_DIR}/types.h types)
string(REGEX REPLACE "^/\\*[^\n]*\n" "" types "${types}")

set(manifest_parts ${PARTS})
list(FILTER manifest_parts INCLUDE REGEX "/(abi|steps|types|manifest)\\.h$")
read_parts(guest ${manifest_parts} ${CMAKE_CURRENT_LIST_DIR}/guest.c)

file(WRITE ${FOLDER}/guest.c "${preamble}${guest}")
file(WRITE ${FOLDER}/types.h "${types}")
file(WRITE ${FOLDER}/prelude.c "${prelude}")
file(WRITE ${FOLDER}/embedded.c "#include \"targets/library/embedded.h\"
const char RUNTIME_SYMBOL[] = \"tenon_runtime_${key}\", RUNTIME_OPTIONS[] = \"${OPTIONS}\";
EMBED(RUNTIME_TYPES, \"types.h\");
EMBED(RUNTIME_PRELUDE, \"prelude.c\");
EMBED(RUNTIME_SOURCE, \"runtime.c\");
EMBED(RUNTIME_GUEST, \"guest.c\");
EMBED(RUNTIME_OBJECT, \"runtime.o\");
")
