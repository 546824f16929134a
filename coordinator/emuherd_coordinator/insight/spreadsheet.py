"""Keep users' text from becoming a formula when a CSV file is opened in a spreadsheet."""


def as_text(cell: str) -> str:
    """Put a quote before text that a spreadsheet would take for a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
