"""What a campaign's owner runs: the ledger, the scheduler, the store and training."""
