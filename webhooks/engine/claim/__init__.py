"""What may be sent now: the candidates, the limits, the plan and the lease."""
