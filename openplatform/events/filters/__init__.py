"""Payload filters: what one may say, what it means, and finding those that an event passes."""
