"""What goes into a paper: figures, a methods paragraph, pseudonyms, and a folder of it all."""
