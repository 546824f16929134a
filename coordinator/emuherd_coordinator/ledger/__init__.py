"""The ledger, `ledger.sqlite`: the only truth about work. `schema.sql` has its tables.

Each module looks after one kind of row. Its functions take an open transaction, and the time where
they need it.
"""
