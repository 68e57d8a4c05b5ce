"""The options of the command and of a batch's manifest, as data."""
