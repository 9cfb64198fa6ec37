"""Process-level services: shutdown, atomic writes, thread limits and timers."""
