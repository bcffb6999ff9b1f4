"""A set-up as JSON Lines: event types, apps and subscriptions, with the REST API's own fields."""
