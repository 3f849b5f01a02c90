"""Thresholds from the literature, in alpha. They are shown beside computed ones, and are never an input."""

from collections.abc import Mapping
from typing import NamedTuple


class Published(NamedTuple):
    source: str
    alphas: Mapping[int, float]  # by k
    other_sources: Mapping[int, str] = {}  # by k

    def get_thresholds(self, axis: str) -> dict[int, tuple[float, str]]:
        """Return by k the threshold and its source. `axis` is "d" or "alpha"."""
        return {
            k: (round(alpha * (k if axis == "d" else 1), 10), self.other_sources.get(k, self.source))
            for k, alpha in self.alphas.items()
        }


_MONTANARI_2008 = "Montanari, Ricci-Tersenghi and Semerjian 2008"
_TWOSAT = "Chvátal and Reed 1992; Goerdt 1996"
_THESIS = "Chatterjee, thesis, Table 4.1"

# By model, which is the first word of an experiment's name, and by the name that `compare` takes.
PUBLISHED = {
    "sat": {
        "clustering": Published(_MONTANARI_2008, {3: 3.86, 4: 9.38, 5: 19.16, 6: 36.53}),
        "condensation": Published(_MONTANARI_2008, {3: 3.86, 4: 9.547, 5: 20.80, 6: 43.08}),
        "satisfiability": Published(
            "Mertens, Mézard and Zecchina 2006",
            {2: 1.0, 3: 4.26675, 4: 9.931, 5: 21.117, 6: 43.37},
            {2: _TWOSAT},
        ),
        "bpgd": Published("Ricci-Tersenghi and Semerjian 2009", {4: 9.05, 5: 16.8}),
        "guc": Published("Ricci-Tersenghi, slides", {4: 5.56, 5: 9.77}),
    },
    "twosat": {"satisfiability": Published(_TWOSAT, {2: 1.0})},
    "xorsat": {
        "core": Published(_THESIS, {3: 0.81847, 4: 0.77228, 5: 0.70178}),
        "satisfiability": Published(_THESIS, {3: 0.91794, 4: 0.97677, 5: 0.99244}),
    },
}
