"""Pure array functions. The caller jits them."""
