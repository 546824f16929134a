"""Cosmology for the job kinds and simulations. Saved emulators depend on none of its numbers."""
