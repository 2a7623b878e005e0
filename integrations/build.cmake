# How other projects get Tenon: as a subproject, from this build folder, or installed.
if(NOT PROJECT_IS_TOP_LEVEL)
    include(${CMAKE_CURRENT_LIST_DIR}/cmake/subproject.cmake)
    return()
endif()

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# Not under lib/ARCHITECTURE, where a cross build would not look.
set(package_folder lib/cmake/Tenon)
write_basic_package_version_file(TenonConfigVersion.cmake COMPATIBILITY SameMajorVersion ARCH_INDEPENDENT)
foreach(module TenonFunctions.cmake TenonLinkWeights.cmake)
    configure_file(${CMAKE_CURRENT_LIST_DIR}/cmake/${module} ${module} COPYONLY)
    install(FILES ${CMAKE_CURRENT_LIST_DIR}/cmake/${module} DESTINATION ${package_folder})
endforeach()
set(program tenon)
configure_file(${CMAKE_CURRENT_LIST_DIR}/cmake/TenonConfig.cmake.in TenonConfig.cmake @ONLY)
file(RELATIVE_PATH program ${CMAKE_INSTALL_PREFIX}/${package_folder} ${CMAKE_INSTALL_FULL_BINDIR}/tenon)
configure_file(${CMAKE_CURRENT_LIST_DIR}/cmake/TenonConfig.cmake.in package/TenonConfig.cmake @ONLY)

install(TARGETS tenon)
install(FILES ${PROJECT_BINARY_DIR}/package/TenonConfig.cmake ${PROJECT_BINARY_DIR}/TenonConfigVersion.cmake
    DESTINATION ${package_folder})
install(DIRECTORY ${CMAKE_CURRENT_LIST_DIR}/bazel DESTINATION share/tenon)

include(${CMAKE_CURRENT_LIST_DIR}/package/package.cmake)
