"""What a learner knows or believes of a market."""
