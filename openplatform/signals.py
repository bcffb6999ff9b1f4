from django.dispatch import Signal

# Sent in a worker, at least once for each final failure, with the stored `notice`. The sender is `Notice`.
delivery_failed = Signal()
