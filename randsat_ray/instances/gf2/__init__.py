"""Linear algebra over GF(2) for sparse XOR systems.

`elimination` is the entry point. It orders the rows (`triangulation`), compiles them to XOR gates
(`circuit`), and eliminates the remaining dense rows (`dense`), all on 512-bit vectors (`kernels.bit_lines`).
"""
