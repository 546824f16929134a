"""`emuherd serve`: the HTTPS server, the queue, and the loop that keeps both true to the ledger."""
