# The C emitter copies these headers into what it writes.
set_property(SOURCE ${CMAKE_CURRENT_LIST_DIR}/unit.c APPEND PROPERTY OBJECT_DEPENDS
    ${PROJECT_SOURCE_DIR}/core/host/abi.h ${CMAKE_CURRENT_LIST_DIR}/prelude.h ${CMAKE_CURRENT_LIST_DIR}/vectors.h
    ${CMAKE_CURRENT_LIST_DIR}/weights.h)
