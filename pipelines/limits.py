"""The stated limits. Past one, a run is refused quickly and the message names it."""

RECORD_BYTES = 16 * 2**20
COLUMNS = 100_000
DIGITS = 38
REJECTS = 1_000_000
REJECT_CHARACTERS = 1_000
LOOKUP_BYTES = 64 * 2**20
LOOKUP_ROWS = 1_000_000
