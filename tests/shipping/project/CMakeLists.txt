# An outside project that uses every form of add_tensor_module(). test_cmake.py writes its weights and arrays.
cmake_minimum_required(VERSION 3.21)
project(Outside LANGUAGES C)
enable_testing()

add_subdirectory(models)
add_subdirectory(programs)
install(TARGETS affine twin EXPORT Outside)
install(EXPORT Outside FILE OutsideConfig.cmake NAMESPACE Outside:: DESTINATION lib/cmake/Outside)
