"""Putting the views of every kind together: the page, the terminal and the exports."""
