"""The `harness` command, and all that it prints."""
