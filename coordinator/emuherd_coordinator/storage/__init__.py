"""A campaign's folder on disk: its files, its locks and its results' bytes."""
