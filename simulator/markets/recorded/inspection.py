"""Read the data that names and settings stand for, without making a market of it."""

from collections.abc import Sequence

from ...files import History, read_history
from ...settings import Settings, validate
from ...settings.files import FileSettings
from .. import find_market, is_exchange
from ..paths import split_paths


def inspect_data(names: Sequence[str], settings: Settings) -> History:
    for name in filter(is_exchange, names):
        find_market(name)  # refuses it, and says how to record it
    chosen = validate(FileSettings, settings.market.parameters, "market.")
    paths = [path for name in names for path in split_paths(name)]
    return read_history([*paths, *chosen.files], chosen)
