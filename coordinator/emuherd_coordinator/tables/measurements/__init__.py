"""Read a measurement for `emuherd calibrate`: its values, bins and covariance."""
