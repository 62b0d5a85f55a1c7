"""Distillation written for an accelerator: the photos stay on it, and one pass of the teacher serves many students."""
