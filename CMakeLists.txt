cmake_minimum_required(VERSION 3.26)
project(noctule LANGUAGES C)

add_subdirectory(native)

find_package(Python REQUIRED COMPONENTS Interpreter Development.SABIModule)

# cffi reads plain declarations, so the header goes through the preprocessor first.
set(header ${PROJECT_SOURCE_DIR}/native/include/noctule.h)
file(GLOB_RECURSE headers CONFIGURE_DEPENDS native/include/*.h)
add_custom_command(
  OUTPUT _native.c
  COMMAND ${CMAKE_C_COMPILER} -E -P -DNT_DECLARATIONS_ONLY ${header} -o declarations.h
  COMMAND Python::Interpreter -m cffi.gen_src read-sources noctule._native declarations.h ${header} _native.c
  DEPENDS ${headers})

python_add_library(_native MODULE USE_SABI 3.10 WITH_SOABI ${CMAKE_CURRENT_BINARY_DIR}/_native.c)
target_link_libraries(_native PRIVATE noctule_core)
install(TARGETS _native DESTINATION noctule)
