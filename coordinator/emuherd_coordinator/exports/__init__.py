"""A campaign's results as one compact file, and the way back. See docs/reference/formats.md."""
