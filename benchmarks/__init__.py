"""`make bench`: generates data, checks that all answers agree, and times Tallyflow beside its peers."""
