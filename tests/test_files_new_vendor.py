"""A new vendor needs entries in vendors.toml, and nothing else."""

import tomllib

import pytest

from tickdesk.simulator.files import read_history, vendors
from tickdesk.simulator.files.history import iso_time

ADDED = """
[[layouts]]
name = "Acme"
file = "acme"
columns = ["volume", "price", "time"]

[[vendors]]
name = "Acme"
file = "acme_[^/]*$"
zone = "Asia/Tokyo"
lots = 100

[[vendors]]
name = "Acme, with a header"
header = ["wann", "wert"]
columns = { time = "wann", price = "wert", volume = "menge" }
"""


@pytest.mark.parametrize("header", ["", "menge,wert,wann\n"])
def test_a_vendor_is_added_in_one_file(tmp_path, monkeypatch, header):
    known = dict(vendors._known())
    known |= {part: entries + known[part] for part, entries in tomllib.loads(ADDED).items()}
    monkeypatch.setattr(vendors, "_known", lambda: known)
    path = tmp_path / "acme_toyota.csv"
    path.write_text(f"{header}3,2500.5,2024-01-04 09:00:01\n2,2501.0,2024-01-04 09:00:02\n")
    (one,) = read_history(path).instruments
    assert iso_time(one.time[0]) == "2024-01-04T00:00:01Z"
    assert (one.price.tolist(), one.volume.tolist()) == ([2500.5, 2501.0], [300, 200])
