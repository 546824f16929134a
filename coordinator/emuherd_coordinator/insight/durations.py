"""Lengths of time as people say them."""


def duration_text(seconds: float) -> str:
    """A length of time in its largest fitting unit, as "3 hours"."""
    for unit, size in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 1.5 * size:
            return f"{round(seconds / size)} {unit}"
    return f"{max(0, round(seconds))} s"
