<?xml version="1.0" encoding="UTF-8"?>
<!-- Fast DDS notices a lost picture at the next one, or else after 3 s. A player that awaits an answer sends no next. -->
<profiles xmlns="http://www.eprosima.com">
  <data_writer profile_name="prompt_repair" is_default_profile="true">
    <times><heartbeat_period><sec>0</sec><nanosec>10000000</nanosec></heartbeat_period></times>
  </data_writer>
</profiles>
