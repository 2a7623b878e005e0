# Two programs, so that a parallel build would show a rule that runs twice.
foreach(name program again)
    add_executable(${name} main.c)
    target_link_libraries(${name} PRIVATE affine twin calls)
    target_compile_definitions(${name} PRIVATE CALLS)
endforeach()
set_target_properties(program PROPERTIES RUNTIME_OUTPUT_DIRECTORY $<1:${PROJECT_BINARY_DIR}>)
