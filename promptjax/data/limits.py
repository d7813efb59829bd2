"""Bounds on input, far above real use, past which a file is refused before it fills the memory."""

MAX_CELL_CHARS = 10_000_000
MAX_RECORD_CHARS = 50_000_000  # a line, or a JSON value that is read whole
MAX_COLUMNS = 16_384
MAX_JSON_DEPTH = 100
MAX_XLSX_UNPACKED_BYTES = 2**30
