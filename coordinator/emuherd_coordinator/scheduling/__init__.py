"""Lease tasks to hosts, and take back the leases that expire."""
