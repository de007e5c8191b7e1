"""A small model of Kimi Linear's architecture, trained here to recall administrative records."""
