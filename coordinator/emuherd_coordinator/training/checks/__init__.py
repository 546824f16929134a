"""Find the volunteers' results that need a replica before an emulator rests on them."""
