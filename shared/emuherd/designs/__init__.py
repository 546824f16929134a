"""Space-filling designs in the unit cube. Each is seeded, and gives one array of points a tier."""
