"""Learning from a finite history: a validated forecast, and a learner that plans against it."""
