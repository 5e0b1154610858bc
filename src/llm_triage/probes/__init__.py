"""The probes, their nulls and statistics, and the one loop that runs them."""
