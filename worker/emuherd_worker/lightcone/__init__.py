"""Light cones that are built while their simulations run, and the maps that are made of them."""
