"""The journal's tables. Importing this loads nothing heavy."""

import zlib

FORMAT = 2
FILL_FIELDS = ("quantity", "price", "mid", "spread", "fee", "impact", "charge")

# A row of `ticks` holds a tick, the orders that its arrival settled, and the totals that this left
# each account with. The fact `records` describes what is packed in them. A snapshot is taken just
# after that. An event, and a fill, carry the number of the tick that was open for orders. A fill's
# `place` orders those of one instrument in one tick. An event of kind `limit` is a halt that
# follows from the ledger, and is written only for readers. Where `deflated` is 1, `market` and
# `orders` are zlib streams.
TABLES = {
    "facts": "(key TEXT PRIMARY KEY, value TEXT NOT NULL)",
    "accounts": "(id INTEGER PRIMARY KEY, name TEXT UNIQUE NOT NULL, token_hash TEXT, "
    "seated INT DEFAULT 0)",
    "ticks": "(number INTEGER PRIMARY KEY, market BLOB, orders BLOB, totals BLOB, checksum INT, "
    "deflated INT)",
    "fills": "(tick INT, account INT, instrument INT, place INT, time_ns INT, reason TEXT, "
    f"{' REAL, '.join(FILL_FIELDS)} REAL, PRIMARY KEY (tick, account, instrument, place)) "
    "WITHOUT ROWID",
    "snapshots": "(tick INTEGER PRIMARY KEY, state TEXT)",
    "events": "(id INTEGER PRIMARY KEY, tick INT, kind TEXT, account TEXT, time_ns INT, "
    "reason TEXT, amount REAL)",
    "refusals": "(account TEXT, reason TEXT, count INT, PRIMARY KEY (account, reason))",
    "commands": "(id INTEGER PRIMARY KEY AUTOINCREMENT, kind TEXT, account TEXT)",
}


def checksum(number: int, *blobs: bytes) -> int:
    total = number & 0xFFFFFFFF
    for blob in blobs:
        total = zlib.crc32(blob, total)
    return total
