"""Check a user's own results, and put them in the form that a fit takes."""
