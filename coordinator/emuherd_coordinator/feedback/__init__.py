"""Use a trained emulator to decide what to compute next."""
