"""Many evaluations at once, and a confirmation of the winner on data that they never saw."""
