"""The `carfluent` command."""
