cmake_minimum_required(VERSION 3.20)
project(planner_cpp C CXX)

find_package(ament_cmake REQUIRED)
find_package(carfluent_ros REQUIRED)

add_executable(planner planner.cpp)
target_compile_features(planner PRIVATE cxx_std_17)
target_compile_options(planner PRIVATE -Wall -Wextra -Werror)
target_link_libraries(planner PRIVATE carfluent_ros::carfluent_ros__rosidl_typesupport_cpp)
