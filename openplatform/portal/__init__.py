"""The pages on which an app runs its own webhooks."""
