"""The broker, the connection to it, and the messages on it."""
