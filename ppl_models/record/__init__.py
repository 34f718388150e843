"""What was fitted, as plain data: the settings, the schema, the chains and the corpus."""
