"""The built-in experiments, found by file name: `xorsat.bpgd` is in xorsat_bpgd.py."""
