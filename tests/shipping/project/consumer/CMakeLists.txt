# Uses the installed libraries, and knows nothing of Tenon.
cmake_minimum_required(VERSION 3.21)
project(Consumer LANGUAGES C)

find_package(Outside REQUIRED)
add_executable(program ../programs/main.c)
target_link_libraries(program PRIVATE Outside::affine Outside::twin)
