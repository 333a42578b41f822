"""Markets, costs, the ledger and the Gymnasium environments."""

from typing import TYPE_CHECKING

from .support.lazy import lazy_exports

if TYPE_CHECKING:
    from .core.tape import Tape as Tape
    from .core.tape import make_quotes as make_quotes
    from .environment import make_env as make_env
    from .markets.base import Conventions as Conventions
    from .markets.base import Market as Market
    from .settings import Section as Section
    from .support.errors import InputError as InputError

__getattr__ = lazy_exports(
    __name__,
    make_env=".environment",
    InputError=".support.errors",
    Conventions=".markets.base",
    Market=".markets.base",
    Section=".settings",
    Tape=".core.tape",
    make_quotes=".core.tape",
)
