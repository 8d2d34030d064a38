"""The offline commands, a module each."""
