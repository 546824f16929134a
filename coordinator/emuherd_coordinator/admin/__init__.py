"""What an owner does to a campaign under way: invite, ban, pause, recompute and back up."""
