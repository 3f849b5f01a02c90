"""Building blocks of compiled code: the compiler settings, random numbers, vector types and arrays."""
