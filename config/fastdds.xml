<?xml version="1.0" encoding="UTF-8"?>
<!--
Fast DDS settings for large images. By default a frame overflows the 512 kB of shared memory,
and its lost pieces are asked for again only at the next heartbeat, up to 3 s later.
-->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>images</transport_id>
      <type>SHM</type>
      <segment_size>25165824</segment_size>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="carfluent" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>images</transport_id>
      </userTransports>
    </rtps>
  </participant>
  <data_writer profile_name="carfluent_writer" is_default_profile="true">
    <historyMemoryPolicy>PREALLOCATED_WITH_REALLOC</historyMemoryPolicy>
    <times>
      <heartbeatPeriod>
        <sec>0</sec>
        <nanosec>50000000</nanosec>
      </heartbeatPeriod>
    </times>
  </data_writer>
</profiles>
