cmake_minimum_required(VERSION 3.20)
project(carfluent_ros)

find_package(ament_cmake REQUIRED)
find_package(ament_cmake_python REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(builtin_interfaces REQUIRED)
find_package(geometry_msgs REQUIRED)
find_package(std_msgs REQUIRED)

rosidl_generate_interfaces(${PROJECT_NAME}
  msg/CarFluent.msg
  msg/CarFluentArray.msg
  msg/FluentEvent.msg
  msg/PartState.msg
  DEPENDENCIES builtin_interfaces geometry_msgs std_msgs)

# CMake refuses to export include folders from inside the source tree, which is where .venv
# keeps NumPy's. Whoever builds against these messages finds their own NumPy.
set(bindings ${PROJECT_NAME}__rosidl_generator_py)
if(TARGET ${bindings})
  get_target_property(includes ${bindings} INTERFACE_INCLUDE_DIRECTORIES)
  if(includes)
    set_target_properties(${bindings} PROPERTIES
      INTERFACE_INCLUDE_DIRECTORIES "$<BUILD_INTERFACE:${includes}>")
  endif()
endif()

# rosidl owns the Python package of this name, so the modules go in beside the generated ones.
ament_get_python_install_dir(python_dir)
set(package_dir "${python_dir}/${PROJECT_NAME}")
install(DIRECTORY carfluent_ros/ DESTINATION "${package_dir}"
  FILES_MATCHING PATTERN "*.py" PATTERN "*.html" PATTERN "*.onnx" PATTERN "*.json"
  PATTERN "__pycache__" EXCLUDE)
install(DIRECTORY resource/model DESTINATION "${package_dir}")
install(DIRECTORY msg/ DESTINATION "${package_dir}/definitions")
install(FILES resource/sample.mp4 DESTINATION "${package_dir}/resource")

# Numba compiles the inner loops on first use, for half a minute, which must not delay the first
# launch. Where the libraries are not installed yet, this fails quietly and that launch does it.
find_package(Python3 REQUIRED COMPONENTS Interpreter)
install(CODE "execute_process(
  COMMAND \"${Python3_EXECUTABLE}\" -m carfluent_ros.cli doctor --backend openvino
  WORKING_DIRECTORY \"\$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/${python_dir}\" OUTPUT_QUIET ERROR_QUIET)")

install(PROGRAMS scripts/example_planner_node scripts/perception_node scripts/replay_node
  DESTINATION "lib/${PROJECT_NAME}")
install(DIRECTORY config launch DESTINATION "share/${PROJECT_NAME}" PATTERN "__pycache__" EXCLUDE)
install(FILES resource/sample.mp4 DESTINATION "share/${PROJECT_NAME}")

ament_export_dependencies(rosidl_default_runtime)
ament_package()
