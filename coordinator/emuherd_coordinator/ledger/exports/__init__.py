"""What an export reads from the ledger, and the rows that make its campaign again."""
