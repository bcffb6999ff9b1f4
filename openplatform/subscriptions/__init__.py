"""Subscriptions, their deliveries, and sending again."""
