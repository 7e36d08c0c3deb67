"""Cases, and the inputs made from them."""
