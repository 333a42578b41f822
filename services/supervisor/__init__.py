"""Starts, watches and stops a desk's processes."""
