"""Lengths of time, in nanoseconds."""

MINUTE = 60 * 10**9
HOUR = 60 * MINUTE
DAY = 24 * HOUR
YEAR = 365.25 * DAY
