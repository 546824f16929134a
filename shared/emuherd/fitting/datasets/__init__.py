"""Turn a user's own results into the points and observables that a fit takes."""
