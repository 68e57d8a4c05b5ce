"""Files, threads and ArviZ: what every layer uses and none owns."""
