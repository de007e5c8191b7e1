"""An exact relation store, addressed by tag heads on a frozen model."""
