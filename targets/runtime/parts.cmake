# What the two join.cmake scripts share.
set(preamble "#ifndef _GNU_SOURCE\n#define _GNU_SOURCE\n#endif\n")

# Clang warns of a header's unused inline functions once the header has been pasted into a source.
set(allow_unused "#ifdef __clang__
#pragma clang diagnostic push
#pragma clang diagnostic ignored \"-Wunused-function\"
#endif
")
set(end_allowance "#ifdef __clang__\n#pragma clang diagnostic pop\n#endif\n")

# The files' text in a row, without their includes of each other.
function(read_parts result)
    set(joined "")
    foreach(path IN LISTS ARGN)
        file(READ ${path} text)
        string(REGEX REPLACE "#include \"[^\"]*\"\n+" "" text "${text}")
        if(path MATCHES "\\.h$" AND text MATCHES "static inline")
            set(text "${allow_unused}${text}${end_allowance}")
        endif()
        string(APPEND joined "${text}\n")
    endforeach()
    set(${result} "${joined}" PARENT_SCOPE)
endfunction()

# Writes a source whose symbols carry a hash of it, and returns that hash.
function(write_keyed_source result path source)
    string(SHA256 key "${source}")
    string(SUBSTRING ${key} 0 16 key)
    file(WRITE ${path} "#define TENON_KEY(name) name##_${key}\n${source}")
    set(${result} ${key} PARENT_SCOPE)
endfunction()
