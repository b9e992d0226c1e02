find_package(benchmark REQUIRED)
find_library(OPENBLAS openblas REQUIRED)

add_executable(microbenchmarks main.cpp dense.cpp sparse.cpp)
target_link_libraries(microbenchmarks PRIVATE lrcore_headers benchmark::benchmark
  ${OPENBLAS} ${CMAKE_DL_LIBS})
if(v3 IN_LIST LRCORE_LEVELS)
  target_compile_options(microbenchmarks PRIVATE -march=x86-64-v3)
endif()
