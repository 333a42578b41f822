"""Settings of an exchange's live feed."""

from urllib.parse import urlsplit

from pydantic import Field, field_validator

from .section import Section


class FeedSettings(Section):
    url: str | None = Field(
        default=None, description="A base address, in place of all the exchange's own"
    )
    interval: str = Field(default="1s", description="Between decisions")
    latency_ms: float = Field(
        default=10.0, ge=0, le=86_400_000, description="From decision to fill"
    )

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: str | None) -> str | None:
        if url is not None:
            parts = urlsplit(url)
            if parts.scheme not in ("http", "https", "ws", "wss") or not parts.hostname:
                raise ValueError("it should be an address such as http://127.0.0.1:9000")
            _ = parts.port  # raises if it is no port
        return url
