"""The exact tools: values, best responses and duality gaps in a known game."""
