"""Expected counts under factorised beliefs, and EM on top of them."""
