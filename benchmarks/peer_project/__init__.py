"""The smallest project around django-webhook. It runs in the peer's environment, without Hooklane."""
