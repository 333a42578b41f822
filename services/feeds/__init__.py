"""Live data: from an exchange's socket, or a growing file, to a log and to ticks."""
