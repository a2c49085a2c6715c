# The few message types that the ROS wheels lack, with the fields of the real ones. Built by .ci/ros.
cmake_minimum_required(VERSION 3.20)
project(stand_in_msgs)
find_package(ament_cmake REQUIRED)
find_package(geometry_msgs REQUIRED)
find_package(rosidl_default_generators REQUIRED)
rosidl_generate_interfaces(stand_in_msgs
  msg/AudioData.msg msg/AudioDataStamped.msg msg/IdsList.msg msg/TFMessage.msg
  DEPENDENCIES geometry_msgs std_msgs)
ament_package()
