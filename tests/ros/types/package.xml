<?xml version="1.0"?>
<package format="3">
  <name>stand_in_msgs</name>
  <version>0.0.0</version>
  <description>Stands in for tf2_msgs, hri_msgs and audio_common_msgs in the tests.</description>
  <maintainer email="nobody@example.org">edge-avloc</maintainer>
  <license>As edge-avloc</license>
  <member_of_group>rosidl_interface_packages</member_of_group>
</package>
