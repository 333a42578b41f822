"""Ticks, terms and accounts: all that turns an order into money."""
