"""The ledger, `ledger.sqlite`: the only truth about work.

Each module keeps one noun. Its functions take an open transaction, and the time where they need it.
"""
