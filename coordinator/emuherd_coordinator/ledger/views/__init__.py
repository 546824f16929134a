"""Queries that only read, and that span several of the ledger's tables."""
