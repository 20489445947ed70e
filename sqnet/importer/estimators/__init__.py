"""Fitted scikit-learn estimators: linear models and MLPs, however they are wrapped."""
