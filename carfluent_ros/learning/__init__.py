"""Training and export. Needs torch (the `train` extra); the core never imports it."""
