"""Published model editors, each written from its paper."""
