"""Reading and rewriting the graph of a Keras model."""

from .core import Graph, Node, remake

__all__ = ["Graph", "Node", "remake"]
