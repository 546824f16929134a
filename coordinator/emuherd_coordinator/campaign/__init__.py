"""The campaign file, `campaign.toml`: what it may say, what that means, and what may change."""
