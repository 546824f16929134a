"""The job kinds that run CAMB, and the mass function that follows from its linear spectrum."""
