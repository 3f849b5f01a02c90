"""Threshold searches: where along one axis a quantity crosses a level, leaves zero, or jumps.

`driver.run_search` is the only loop. In each round:

1. At each size, a `SearchStrategy` reads the probes and proposes a `Step`: a location, and the samples that
   would improve it. `strategies.create_strategy` selects the strategy.
2. A `SampleAllocator` decides which sizes get their samples, and combines their locations into estimates.
   `driver.create_allocator` selects the allocator.
3. The caller supplies the samples.

Reading a sweep file imports only `specification`, so this module imports nothing.
"""
