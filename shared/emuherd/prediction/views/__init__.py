"""An emulator in other units, or on longer axes."""
