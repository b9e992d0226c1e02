find_package(benchmark REQUIRED)
find_library(OPENBLAS openblas REQUIRED)

add_executable(microbenchmarks main.cpp dense.cpp sparse.cpp)
target_link_libraries(microbenchmarks PRIVATE lrcore_headers benchmark::benchmark
  ${OPENBLAS} ${CMAKE_DL_LIBS})
list(GET LRCORE_LEVELS -1 level)
if(NOT level STREQUAL "baseline")
  target_compile_options(microbenchmarks PRIVATE -march=x86-64-${level})
endif()
