"""The signals stage: blinkers, hazards and brakes, estimated from a track's patches."""
