"""Learners, the fitted scorers that they return, and treatments of class imbalance."""
