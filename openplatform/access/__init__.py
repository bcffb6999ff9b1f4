"""Apps, their keys, the gate and quotas."""
