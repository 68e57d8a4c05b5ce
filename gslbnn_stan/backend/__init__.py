"""Finding, building and running CmdStan."""
