"""Train one observable's predictor from arrays, and measure it on points that it never saw."""
