"""From parts on a desk to a working head."""
