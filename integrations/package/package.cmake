# The man page, the manual, and `cpack`, which makes a .deb and a tarball of all that is installed.

set(man_page ${PROJECT_BINARY_DIR}/tenon.1)
add_custom_command(TARGET tenon POST_BUILD BYPRODUCTS ${man_page}
    COMMAND ${CMAKE_COMMAND} -DTENON=$<TARGET_FILE:tenon> -DVERSION=${PROJECT_VERSION} -DOUTPUT=${man_page}
        -P ${CMAKE_CURRENT_LIST_DIR}/man.cmake
    VERBATIM)
set_property(TARGET tenon APPEND PROPERTY LINK_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/tenon.1.in)
install(FILES ${man_page} DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)

set(manual_folder ${CMAKE_INSTALL_DATAROOTDIR}/doc/tenon)
install(FILES LICENSE README.md CHANGELOG.md DESTINATION ${manual_folder})
install(FILES tests/README.md DESTINATION ${manual_folder}/tests OPTIONAL)
install(DIRECTORY docs examples DESTINATION ${manual_folder} USE_SOURCE_PERMISSIONS
    REGEX "/(__pycache__|build|model|voices|bazel-[^/]*)$" EXCLUDE)

# These are linked into `tenon`, so their notices go with it.
string(REGEX MATCH "^[0-9]+" llvm_major ${llvm_version})
foreach(library llvm-${llvm_major}-dev libsqlite3-dev libxxhash-dev libjansson-dev libnanopb-dev
    zlib1g-dev libzstd-dev)
    install(FILES /usr/share/doc/${library}/copyright DESTINATION ${manual_folder}/notices RENAME ${library} OPTIONAL)
endforeach()

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_NAME tenon)
set(CPACK_PACKAGE_CONTACT "The Tenon authors")
set(CPACK_PACKAGE_DESCRIPTION "Tenon compiles ONNX models and TVMScript into a static or shared library\n\
with a C header, one cached kernel at a time, from CMake, Bazel or a shell.")
set(CPACK_PACKAGE_FILE_NAME tenon-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
set(CPACK_STRIP_FILES TRUE)
set(CPACK_VERBATIM_VARIABLES TRUE)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "binutils, ninja-build")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "cmake, gcc")
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS TRUE)
set(CPACK_SOURCE_GENERATOR "")
include(CPack)
