"""Exact, fast probabilistic inference on mixed discrete and continuous data.

Each public name is imported on first use, so that `import cgpdg` loads neither Numba nor pandas.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
