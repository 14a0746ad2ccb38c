"""What stands for the decimal mark of a file whose first numbers leave it open."""

# For a file in which neither 1,234 nor 1.234 is clear. No cell has a digit for its mark, so the kernel
# converts whole numbers only and leaves the rest to the dictionary.
EITHER_MARK = "0"
# The same, where a comma might also stand between two numbers, so that even 1,234,567 is unclear.
MARK_OR_SEPARATOR = "1"
# For text in a typed file, JSON or a log, whose first rows prove nothing. 1.234 has decimals, so 12,5 cannot.
POINT_ASSUMED = "2"
