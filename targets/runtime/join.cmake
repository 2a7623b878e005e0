# Joins PARTS into FOLDER/prelude.c, adds entry.c to make FOLDER/runtime.c, and writes the file that embeds them.
function(read_part result path)
    file(READ ${path} text)
    string(REGEX REPLACE "#include \"[^\"]*\"\n+" "" text "${text}")
    set(${result} "${text}\n" PARENT_SCOPE)
endfunction()

set(prelude "#ifndef _GNU_SOURCE\n#define _GNU_SOURCE\n#endif\n#define TENON_INTERNAL static\n\n")
foreach(path IN LISTS PARTS)
    read_part(text ${path})
    string(APPEND prelude "${text}")
endforeach()
read_part(entry ${CMAKE_CURRENT_LIST_DIR}/entry.c)
string(SHA256 key "${prelude}${entry}")
string(SUBSTRING ${key} 0 16 key)

file(READ ${CMAKE_CURRENT_LIST_DIR}/types.h types)
string(REGEX REPLACE "^/\\*[^\n]*\n" "" types "${types}")

file(WRITE ${FOLDER}/types.h "${types}")
file(WRITE ${FOLDER}/prelude.c "${prelude}")
file(WRITE ${FOLDER}/runtime.c "#define TENON_KEY(name) name##_${key}\n${prelude}${entry}")
file(WRITE ${FOLDER}/embedded.c "#include \"targets/library/embedded.h\"
const char RUNTIME_KEY[] = \"${key}\", RUNTIME_OPTIONS[] = \"${OPTIONS}\";
EMBED(RUNTIME_TYPES, \"types.h\");
EMBED(RUNTIME_PRELUDE, \"prelude.c\");
EMBED(RUNTIME_SOURCE, \"runtime.c\");
EMBED(RUNTIME_OBJECT, \"runtime.o\");
")
