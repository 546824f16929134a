"""Load an emulator and ask it for values, error bars and derivatives."""
