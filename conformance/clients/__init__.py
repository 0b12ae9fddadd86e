"""Client libraries, old and new, used as applications use them."""
