<?xml version="1.0" encoding="UTF-8"?>
<!--
Cyclone DDS settings for large images. The kernel grants no more than net.core.rmem_max,
so raise that too. `max` asks for the buffer; `min` would refuse to start without it.
-->
<CycloneDDS xmlns="https://cdds.io/config">
  <Domain Id="any">
    <Internal>
      <SocketReceiveBufferSize max="32MB"/>
    </Internal>
  </Domain>
</CycloneDDS>
