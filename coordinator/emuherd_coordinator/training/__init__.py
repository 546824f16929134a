"""From accepted results to a checked, versioned emulator with its report."""
