"""A server's parts: HTTPS, the queue, and what keeps both true to the ledger."""
