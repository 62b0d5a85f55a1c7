"""Person re-identification. Only `embedder`, `from_folder` and `trainer` import Keras."""

from typing import TYPE_CHECKING

from zoo.lazy import imported_on_use

from .gallery import Gallery
from .indexing import index
from .metrics import evaluate, verify_pairs

if TYPE_CHECKING:
    from .batches import from_folder
    from .embedders import embedder
    from .training import trainer

__all__ = ["Gallery", "embedder", "evaluate", "from_folder", "index", "trainer", "verify_pairs"]
__getattr__ = imported_on_use(__name__, {"embedder": ".embedders", "from_folder": ".batches", "trainer": ".training"})
