"""Read-only accounts of a campaign, which the commands and the dashboard both show."""
