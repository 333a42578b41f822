"""A simulated trading desk for reinforcement-learning agents."""
