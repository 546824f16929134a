"""The ledger's volunteers and hosts, and how far their results are believed."""
