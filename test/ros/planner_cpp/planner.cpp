// What a C++ planner does with the messages. It prints the metres to a door zone, and a type's name.
#include <algorithm>
#include <iostream>
#include <limits>

#include "carfluent_ros/msg/car_fluent_array.hpp"
#include "carfluent_ros/msg/fluent_event.hpp"

using carfluent_ros::msg::CarFluentArray;
using carfluent_ros::msg::FluentEvent;
using carfluent_ros::msg::PartState;

float free_distance(const CarFluentArray & scene)
{
  float nearest = scene.image_state == CarFluentArray::IMAGE_OK ?
    std::numeric_limits<float>::infinity() : 0.0F;
  for (const auto & car : scene.cars) {
    for (const auto & zone : car.door_zones) {
      for (const auto & corner : zone.points) {
        nearest = std::min(nearest, corner.x);
      }
    }
  }
  return nearest;
}

int main()
{
  CarFluentArray scene;
  scene.image_state = CarFluentArray::IMAGE_OK;
  auto & car = scene.cars.emplace_back();
  car.fluents.push_back(FluentEvent::FLUENT_DOOR_FRONT_LEFT_OPENING);
  car.door_zone_parts.push_back(PartState::PART_DOOR_FRONT_LEFT);
  car.door_zones.emplace_back().points.emplace_back().x = 12.5F;

  // What create_subscription needs of the package's library.
  if (!rosidl_typesupport_cpp::get_message_type_support_handle<CarFluentArray>()) {
    return 1;
  }
  std::cout << free_distance(scene) << " " << rosidl_generator_traits::name<FluentEvent>() << "\n";
}
