"""From the fluents that the graphs report to events."""
