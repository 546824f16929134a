"""The report that each training writes: a page of figures, with a picture for each observable."""
