"""Steps that bring the ledger of an earlier release up to today's schema."""
