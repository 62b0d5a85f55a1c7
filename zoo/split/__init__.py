"""Split inference. Only `cuts`, `halves` and `make_bundle` import Keras."""

from typing import TYPE_CHECKING

from zoo.lazy import imported_on_use

from .bundle import Bundle

if TYPE_CHECKING:
    from .client import Client
    from .cutting import cuts, halves
    from .job import make_bundle

__all__ = ["Bundle", "Client", "cuts", "halves", "make_bundle"]
__getattr__ = imported_on_use(
    __name__, {"Client": ".client", "cuts": ".cutting", "halves": ".cutting", "make_bundle": ".job"}
)
