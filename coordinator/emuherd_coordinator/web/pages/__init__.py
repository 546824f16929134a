"""The owner's pages, one a module. Each gathers what its template shows."""
