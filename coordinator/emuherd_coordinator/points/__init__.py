"""Add points to a campaign. Each brings a task for every job."""
