"""Made-up markets, and the solver that finds their optima."""
