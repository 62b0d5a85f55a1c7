"""Reading and rewriting the graph of a Keras model."""

from zoo_layers.graph import Graph, Node, Tensor, copy, remake

__all__ = ["Graph", "Node", "Tensor", "copy", "remake"]
