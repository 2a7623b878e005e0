# The lists in docs/ are written from the operator tables: `ninja operator-manual` brings them up to date.
add_executable(operator_list ${CMAKE_CURRENT_LIST_DIR}/list.c)
target_link_libraries(operator_list PRIVATE tenon_core)
add_test(NAME manual/operators COMMAND operator_list --check ${PROJECT_SOURCE_DIR}/docs)
add_custom_target(operator-manual COMMAND operator_list --write ${PROJECT_SOURCE_DIR}/docs)
