"""A run on disk: its folder, its journal, and all that is recomputed from them."""
