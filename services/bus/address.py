"""How a process reaches the broker, and the credentials of a run."""

import hmac
import os
import re
import secrets
import ssl
from dataclasses import asdict, dataclass, field, replace
from json import dumps, loads
from pathlib import Path
from typing import Self
from urllib.parse import unquote, urlsplit

from ...simulator.support.durable import replace_file
from ...simulator.support.errors import InputError
from ...simulator.support.names import NAME_PATTERN
from .messages import DEFAULT_DESK

CREDENTIALS_FILE = "private/credentials.json"
DEFAULT_PORT = 8400
# The name by which a container of Docker Desktop reaches the loopback of its host.
DOCKER_DESKTOP_HOST = "host.docker.internal"
PORTS = {"mqtt": 1883, "mqtts": 8883}


@dataclass(frozen=True, kw_only=True)
class BrokerAddress:
    """With a password and no username, a process logs in under its own name."""

    host: str
    port: int
    tls: bool = False
    ca_file: str | None = None
    desk: str = DEFAULT_DESK
    username: str | None = None
    password: str | None = field(default=None, repr=False)

    @classmethod
    def parse(cls, url: str, desk: str | None = None) -> Self:
        """Take what the URL leaves out from the environment."""
        try:
            parts = urlsplit(url if "://" in url else f"mqtt://{url}")
            host, port = parts.hostname or "", parts.port or PORTS[parts.scheme]
            if not host.encode("idna") or parts.scheme not in PORTS or parts.path.strip("/"):
                raise ValueError
        except (ValueError, KeyError):
            # The URL is not quoted, since it may hold a password.
            raise InputError(
                "--broker needs the form mqtt://[USER[:PASSWORD]@]HOST[:PORT], or mqtts:// for "
                "TLS. Write marks in a password as %XX, or set TICKDESK_PASSWORD."
            ) from None
        if desk is not None and not re.fullmatch(NAME_PATTERN, desk):
            raise InputError("--desk takes up to 64 letters, digits, dots, dashes and underscores.")
        ca_file = os.environ.get("TICKDESK_CA_FILE")
        return cls(
            host=host,
            port=port,
            tls=parts.scheme == "mqtts",
            ca_file=os.path.abspath(ca_file) if ca_file else None,
            desk=desk or DEFAULT_DESK,
            username=unquote(parts.username or "") or os.environ.get("TICKDESK_USERNAME"),
            password=unquote(parts.password or "") or secret_from_environment("TICKDESK_PASSWORD"),
        )

    @property
    def url(self) -> str:
        """Safe to print: it has no credentials."""
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'mqtts' if self.tls else 'mqtt'}://{host}:{self.port}"

    def login(self, name: str) -> str | None:
        return self.username or (name if self.password else None)

    def tls_context(self) -> ssl.SSLContext | None:
        try:
            return ssl.create_default_context(cafile=self.ca_file) if self.tls else None
        except OSError as error:
            raise InputError(
                f"Cannot read certificates from {self.ca_file}: {error.strerror}. "
                "Set TICKDESK_CA_FILE to a PEM file."
            ) from None


@dataclass(frozen=True)
class Credentials:
    """Every password and token of a run comes from its one secret."""

    secret: str = field(repr=False)
    address: BrokerAddress
    embedded: bool

    @classmethod
    def issue(cls, run: Path, address: BrokerAddress, *, embedded: bool) -> Self:
        """Keep a resumed run's secret, so that its agents can come back to their accounts."""
        path = run / CREDENTIALS_FILE
        credentials = cls(
            cls.read(run).secret if path.exists() else secrets.token_hex(32), address, embedded
        )
        with replace_file(path) as file:
            # Only the owner may read it, from before the secret is written.
            os.chmod(path.parent, 0o700)
            os.fchmod(file.fileno(), 0o600)
            stored = {"secret": credentials.secret, "link": asdict(address), "embedded": embedded}
            file.write(dumps(stored).encode())
        return credentials

    @classmethod
    def read(cls, run: Path) -> Self:
        path = run / CREDENTIALS_FILE
        try:
            values = loads(path.read_bytes())
            return cls(values["secret"], BrokerAddress(**values["link"]), values["embedded"])
        except (OSError, ValueError, KeyError, TypeError) as error:
            cause = getattr(error, "strerror", "it is damaged")
            raise InputError(
                f"Cannot read {path}: {cause}. Only the owner of a run that was started with "
                "`up` or `replay` has its credentials. Delete a damaged file to get new ones."
            ) from None

    def address_for(self, user: str) -> BrokerAddress:
        if not self.embedded:
            return self.address
        return replace(self.address, username=user, password=derive(self.secret, "password", user))

    def token_for(self, account: str) -> str:
        return derive(self.secret, "token", account)

    def handout(self, account: str) -> dict[str, str | None]:
        """Return all that an agent in another language needs."""
        address = self.address_for(account)
        login = {
            "broker": address.url,
            "username": address.login(account),
            "password": address.password,
        }
        return login | {"desk": address.desk, "account": account, "token": self.token_for(account)}


def derive(secret: str, purpose: str, name: str) -> str:
    return hmac.new(secret.encode(), f"{purpose}/{name}".encode(), "sha256").hexdigest()[:32]


def secret_from_environment(variable: str) -> str | None:
    """Read VARIABLE, or the file that VARIABLE_FILE names."""
    path = os.environ.get(f"{variable}_FILE")
    try:
        return Path(path).read_text().strip() if path else os.environ.get(variable) or None
    except (OSError, UnicodeError):
        raise InputError(f"Cannot read {path} as text. Check {variable}_FILE.") from None
