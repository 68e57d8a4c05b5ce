"""Files and tables in, and tables out."""
