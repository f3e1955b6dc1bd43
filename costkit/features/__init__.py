"""Feature encoding: from typed columns to the matrix that samplers and learners take."""
