"""A volunteer's worker: join a campaign, take leases, and upload their results."""
