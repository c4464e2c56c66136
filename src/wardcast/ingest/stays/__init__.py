"""Tables with one row for each stay, and the counts that follow from them."""
