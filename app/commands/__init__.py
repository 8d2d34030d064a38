"""The commands that need nothing from training, a module each."""
