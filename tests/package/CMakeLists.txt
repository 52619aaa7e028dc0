# A user's project, written for XSched.
cmake_minimum_required(VERSION 3.14)
project(queue C CXX)
find_package(XSched 1.2 REQUIRED)

add_executable(queue-c queue.c)
target_compile_definitions(queue-c PRIVATE _GNU_SOURCE)
target_link_libraries(queue-c XSched::preempt XSched::halopencl OpenCL)

configure_file(queue.c queue.cpp COPYONLY)
add_executable(queue-c++ ${CMAKE_CURRENT_BINARY_DIR}/queue.cpp)
foreach(platform cuda opencl levelzero hip ascend)
  target_link_libraries(queue-c++ XSched::hal${platform} XSched::shim${platform})
endforeach()
target_link_libraries(queue-c++ XSched::preempt OpenCL)

# It calls nothing of ours, and is scheduled because it links a shim.
add_executable(echo ../c/echo.c)
target_link_options(echo PRIVATE -Wl,--as-needed)
target_link_libraries(echo XSched::shimopencl OpenCL)
