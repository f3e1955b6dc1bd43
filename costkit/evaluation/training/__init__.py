"""Out-of-fold scores from built-in models, user estimators and score columns."""
