"""The seam between the senses and fusion: plain, frozen records, each with its uncertainty."""
