"""Opening and closing of the hood, trunk and doors, and the reported status of every part."""
