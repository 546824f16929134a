"""Sky maps from light cones: their settings, the boxes that those need, and their job kinds."""
