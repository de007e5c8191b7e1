"""The trainer, its journal, and the parts that are trained once for a base model."""
