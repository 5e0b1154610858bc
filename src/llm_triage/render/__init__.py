"""Results into tables, figures and a page. Nothing here imports torch."""
