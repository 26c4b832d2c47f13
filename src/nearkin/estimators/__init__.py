"""What the estimators share: the base, targets, voting, tuning and folds."""
