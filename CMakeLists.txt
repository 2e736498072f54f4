cmake_minimum_required(VERSION 3.26)
project(lazuli LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_SLOPPINESS=pch_defines,time_macros ${CCACHE})
endif()

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)

function(ask_python variable)
  execute_process(COMMAND ${Python_EXECUTABLE} ${ARGN}
    OUTPUT_VARIABLE answer ERROR_VARIABLE error RESULT_VARIABLE status OUTPUT_STRIP_TRAILING_WHITESPACE)
  if(status)
    message(FATAL_ERROR ${error})
  endif()
  set(${variable} ${answer} PARENT_SCOPE)
endfunction()

# Importing torch would take seconds, and its CMake package looks for CUDA.
ask_python(PYTORCHES ${PROJECT_SOURCE_DIR}/tools/packaging/pytorch_folders.py)
ask_python(PJRT_INCLUDE ${PROJECT_SOURCE_DIR}/tools/packaging/pjrt_header.py)

add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -Wno-unused-parameter)
add_compile_definitions(NDEBUG)
include_directories(src)

function(sources_in variable)
  list(TRANSFORM ARGN REPLACE "(.+)" "src/\\1/*.cpp" OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE found CONFIGURE_DEPENDS ${patterns})
  set(${variable} ${found} PARENT_SCOPE)
endfunction()

# The folders that do not see PyTorch.
sources_in(COMPILER_SOURCES base pjrt hlo lower cpu/recipes)
add_library(compiler OBJECT ${COMPILER_SOURCES})
target_include_directories(compiler SYSTEM PRIVATE ${PJRT_INCLUDE})
target_compile_options(compiler PRIVATE -O2)

# The kernels' innermost loops are built for each instruction set, and one is chosen at run time.
file(GLOB KERNEL_SOURCES CONFIGURE_DEPENDS src/cpu/kernels/*.cpp)
add_library(kernels OBJECT ${KERNEL_SOURCES})
target_compile_options(kernels PRIVATE -O2)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  set(INSTRUCTION_SETS avx2 avx512f)
endif()
foreach(name ${INSTRUCTION_SETS})
  add_library(${name} OBJECT src/cpu/kernels/simd/routines.cpp)
  target_compile_options(${name} PRIVATE -O3 -m${name} -mfma -mf16c -ffp-contract=fast
    -fno-math-errno -fno-trapping-math)
  target_compile_definitions(${name} PRIVATE ROUTINES=${name}_routines)
endforeach()

# Lowerings run once for each signature and passes once for each program, so they build at -O1.
sources_in(OP_SOURCES ops passes gpu)
file(GLOB CPU_PASS_SOURCES CONFIGURE_DEPENDS src/cpu/*.cpp)
add_library(ops OBJECT ${OP_SOURCES} ${CPU_PASS_SOURCES})
target_compile_options(ops PRIVATE -O1)

set(CORE compiler kernels ${INSTRUCTION_SETS} ops)
sources_in(DEVICE_SOURCES trace compile run debug device)
sources_in(BINDING_SOURCES python)
set(SANITIZE "" CACHE STRING "What to give to -fsanitize=. The module then stays in the build folder.")

# The core is built once, and the rest for each minor version of PyTorch.
while(PYTORCHES)
  list(POP_FRONT PYTORCHES version folder)
  set(device device-${version})
  set(module module-${version})
  add_library(${device} OBJECT ${DEVICE_SOURCES})
  target_compile_options(${device} PRIVATE -O2 $<$<CXX_COMPILER_ID:GNU>:-fpch-preprocess>)
  target_precompile_headers(${device} PRIVATE
    <ATen/core/Tensor.h> <ATen/core/dispatch/Dispatcher.h> <torch/library.h>
    <algorithm> <future> <map> <ranges> <span>)
  Python_add_library(${module} MODULE WITH_SOABI ${BINDING_SOURCES})
  target_compile_options(${module} PRIVATE -O1)
  foreach(target ${device} ${module})
    target_include_directories(${target} SYSTEM PRIVATE
      ${folder}/include ${folder}/include/torch/csrc/api/include)
    target_compile_definitions(${target} PRIVATE AT_PER_OPERATOR_HEADERS)
  endforeach()

  # `import torch` has loaded these libraries by the time the module is, so it needs no rpath.
  target_link_directories(${module} PRIVATE ${folder}/lib)
  target_link_libraries(${module} PRIVATE ${CORE} ${device} c10 torch_cpu torch_python ${CMAKE_DL_LIBS})
  set_target_properties(${module} PROPERTIES OUTPUT_NAME _XLAC SKIP_BUILD_RPATH ON)
  if(SKBUILD)
    set_target_properties(${module} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${version})
    install(TARGETS ${module} DESTINATION torch_xla/_binaries/${version})
  elseif(NOT SANITIZE)
    set_target_properties(${module} PROPERTIES
      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_SOURCE_DIR}/torch_xla/_binaries/${version})
  endif()
endwhile()

if(SANITIZE)
  foreach(target ${CORE} ${device} ${module})
    # The last -O counts. Only the kernels would be too slow without optimisation.
    target_compile_options(${target} PRIVATE -fsanitize=${SANITIZE} -fno-sanitize-recover=all -g1
      $<IF:$<IN_LIST:${target},kernels$<SEMICOLON>avx2$<SEMICOLON>avx512f>,-O1,-O0>)
    target_compile_definitions(${target} PRIVATE _GLIBCXX_ASSERTIONS)
  endforeach()
  target_link_options(${module} PRIVATE -fsanitize=${SANITIZE})
  find_program(MOLD mold)
  if(MOLD)
    target_link_options(${module} PRIVATE -fuse-ld=mold)
  endif()
endif()
