"""One training loop, and one small file for each unlearning method. `options` needs no torch."""
