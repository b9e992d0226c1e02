"""Fast low-rank methods for ratings and feature matrices.

Names load on first use, because scikit-learn alone takes a second to import.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
