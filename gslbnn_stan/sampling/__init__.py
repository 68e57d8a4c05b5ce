"""Finding, building and running Stan, and judging its draws."""
