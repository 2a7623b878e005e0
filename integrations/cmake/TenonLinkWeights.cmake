# A script that makes LINK a symbolic link to WEIGHTS. It replaces only such a link, as from another configuration.

set(target "")
if(IS_SYMLINK "${LINK}")
    file(READ_SYMLINK "${LINK}" target)
endif()
if((EXISTS "${LINK}" OR IS_SYMLINK "${LINK}") AND NOT target MATCHES "\\.tenon/([^/]+/)?[^/]+\\.weights$")
    message(FATAL_ERROR "${LINK} is in the way: it is not a link that Tenon made, and would be overwritten. Move it.")
endif()
file(CREATE_LINK "${WEIGHTS}" "${LINK}" SYMBOLIC)
