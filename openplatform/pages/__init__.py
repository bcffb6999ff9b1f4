"""What the admin and the portal both show and ask about subscriptions."""
