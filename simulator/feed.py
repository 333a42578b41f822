"""The public name of `markets.feed.Feed`."""

from .markets.feed import Feed

__all__ = ["Feed"]
